-- The timestamp lock: a string whose value is its expiry in Unix ms.
--
-- Two callers can arrive at the same value, so a value does not prove whose it is. A private hash,
-- every operation's second key, records the Rust holder: owner, value and count.
local use = ...
local core, shape = use('core'), use('shape')
local call = redis.call

-- The expiry as a number and as text, or nil. Numbers that cannot be a date since 2001 are other data.
local function expiry(key)
  local ms, text = shape.counter(key)
  if ms and (ms < 1e12 or ms >= 1e14) then
    shape.foreign(key, 'a number that is not a time in ms')
  end
  return ms, text
end

-- The count and expiry of the owner's hold, if the value is still its own, even when past.
local function recorded(key, owner)
  local record = call('hmget', core.key(2), 'owner', 'value', 'count')
  if record[1] == owner and record[2] == core.typed(redis.pcall('get', key)) then
    return tonumber(record[3]), tonumber(record[2])
  end
end

local function write(key, owner, ms, count)
  local value = string.format('%d', ms)
  call('hset', core.key(2), 'owner', owner, 'value', value, 'count', count)
  call('pexpireat', core.key(2), string.format('%d', ms + 60000))
  call('set', key, value)
  return 0
end

-- An operation on a live hold. `change` gets its expiry, count, the time and the argument, and
-- returns the new expiry and count.
-- Keys: lock, record. Arguments: owner, the argument, tombstone. Reply: 0, or ABSENT.
local function changing(change)
  return { 2, 3, function(key, owner, argument, tombstone)
    local now, count, ms = core.now(), recorded(key, owner)
    if not count or ms < now then
      return core.ABSENT
    end
    return core.stale(tombstone) and core.STALE or write(key, owner, change(ms, count, now, argument))
  end }
end

-- {LIST, ms left, owner, count}, or ABSENT. A Java holder is known only by its value.
local function describe(key)
  local now, ms, text = core.now(), expiry(key)
  if not ms or ms < now then
    return core.ABSENT
  end
  local record = call('hmget', core.key(2), 'owner', 'value', 'count')
  local ours = record[2] == text
  return { core.LIST, string.format('%d', ms - now), ours and record[1] or text, ours and record[3] or '1' }
end

return {
  -- Keys: lock, record. Arguments: owner, lease, tombstone. Reply: 0, or BUSY.
  acquire = { 2, 3, function(key, owner, lease, tombstone)
    if core.stale(tombstone) then
      return core.STALE
    end
    local now, ms = core.now(), expiry(key)
    if ms and ms >= now and not recorded(key, owner) then
      return { core.BUSY, ms - now + 1, 0 }
    end
    return write(key, owner, math.max(ms or 0, now + lease), 1)
  end },

  set_count = changing(function(ms, _, _, count) return ms, count end),
  renew = changing(function(ms, count, now, lease) return math.max(ms, now + lease), count end),
  expire_in = changing(function(_, count, now, lease) return now + lease, count end),

  -- Keys: lock, record. Arguments: owner. Reply: 0, or ABSENT.
  release = { 2, 1, function(key, owner)
    if recorded(key, owner) then
      return call('del', key, core.key(2)) and 0
    elseif call('hget', core.key(2), 'owner') == owner then
      call('del', core.key(2))
    end
    return core.ABSENT
  end },

  -- Keys: lock, record. Arguments: owner. Reply: its count, or ABSENT.
  count = { 2, 1, function(key, owner)
    local count, ms = recorded(key, owner)
    return count and ms >= core.now() and count or core.ABSENT
  end },

  -- Keys: lock, record. Reply: as describe.
  holders = { 2, 0, describe },

  -- Keys: lock, record. Arguments: tombstone. Reply: as describe.
  force = { 2, 1, function(key, tombstone)
    if core.stale(tombstone) then
      return core.STALE
    end
    local reply = describe(key)
    call('del', key, core.key(2))
    return reply
  end },
}
