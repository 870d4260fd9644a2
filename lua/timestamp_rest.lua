-- The timestamp lock's other operations. timestamp.lua has the keys.
local core, timestamp = use('core'), use('timestamp')

-- The expiry as a number and as text, or nil. Numbers that cannot be a date since 2001 are other data.
local function expiry(key)
  local ms, text = use('number')(key)
  if ms and (ms < 1e12 or ms >= 1e14) then
    use('shape').foreign(key, 'a number that is not a time in ms')
  end
  return ms, text
end

-- The count and expiry of the owner's hold, if it is live.
local function live(key, owner)
  local count, ms = timestamp.recorded(key, owner)
  if count and tonumber(ms) >= use('now') then
    return tonumber(count), tonumber(ms)
  end
end

-- An operation on a live hold. `change` gets its expiry, its count and the argument, and returns
-- the new expiry and count.
-- Keys: lock, record. Arguments: owner, the argument, tombstone. Reply: 0, or ABSENT.
local function changing(change)
  return { 2, 3, function(key, owner, argument, tombstone)
    local count, ms = live(key, owner)
    if not count then
      return core.ABSENT
    end
    core.despite_oom('hdel', core.key(2))
    return core.stale(tombstone) and core.STALE or timestamp.write(key, owner, change(ms, count, argument))
  end }
end

-- {LIST, ms left, owner, count}, or ABSENT. A Java holder is known only by its value.
local function describe(key)
  local now, ms, text = use('now'), expiry(key)
  if not ms or ms < now then
    return core.ABSENT
  end
  local record = call('hmget', core.key(2), 'owner', 'value', 'count', text)
  local ours = record[1] and (record[2] == text or record[4] == record[1])
  return { core.LIST, string.format('%.0f', ms - now), ours and record[1] or text, ours and record[3] or '1' }
end

return {
  expiry = expiry,

  set_count = changing(function(ms, _, count) return ms, count end),
  renew = changing(function(ms, count, lease) return math.max(ms, use('now') + lease), count end),
  expire_in = changing(function(_, count, lease) return use('now') + lease, count end),

  -- Keys: lock, record. Arguments: owner. Reply: its count, or ABSENT.
  count = { 2, 1, function(key, owner)
    return live(key, owner) or core.ABSENT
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
