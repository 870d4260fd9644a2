-- Takes and releases the timestamp lock: a string whose value is its expiry in Unix ms.
--
-- Two callers can arrive at the same value, so a value does not prove whose it is. A private hash,
-- every operation's second key, records the Rust holder: owner, value and count. A renewal in parts
-- (apart.lua) adds a field instead, from the new value to the owner.

-- The count and expiry of the owner's hold, as text, if the value is still its own, even when past.
local function recorded(key, owner)
  local record = call('hmget', KEYS[batch.first_key + 1], 'owner', 'value', 'count')
  if record[1] == owner then
    local value = try('get', key)
    if value == record[2] or use('core').typed(value) and call('hget', KEYS[batch.first_key + 1], value) == owner then
      return record[3], value
    end
  end
end

local function write(key, owner, ms, count)
  local record, value = KEYS[batch.first_key + 1], string.format('%.0f', ms)
  call('hset', record, 'owner', owner, 'value', value, 'count', count)
  call('pexpireat', record, string.format('%.0f', ms + 60000))
  call('set', key, value)
  return 0
end

return {
  recorded = recorded,
  write = write,

  -- Keys: lock, record. Arguments: owner, lease, tombstone. Reply: 0, or BUSY.
  acquire = { 2, 3, function(key, owner, lease, tombstone)
    local now, ms = use('now'), 0
    if try('exists', key, tombstone) ~= 0 then
      if use('core').stale(tombstone) then
        return use('core').STALE
      end
      ms = use('timestamp_rest').expiry(key) or 0
      if ms >= now and not recorded(key, owner) then
        return { use('core').BUSY, ms - now + 1, 0 }
      end
    end
    return write(key, owner, math.max(ms, now + lease), '1')
  end },

  -- Keys: lock, record. Arguments: owner. Reply: 0, or ABSENT.
  release = { 2, 1, function(key, owner)
    local record = KEYS[batch.first_key + 1]
    if recorded(key, owner) then
      return call('del', key, record) and 0
    elseif call('hget', record, 'owner') == owner then
      call('del', record)
    end
    return use('core').ABSENT
  end },
}
