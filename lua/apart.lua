-- Parts of operations, for a hold whose two keys a migration has left on different nodes. Each touches
-- one key. parts.rs has their order, and passes on the numbers that they reply with.
local core = use('core')

-- The expiry of the timestamp lock, if it is `value`. Another value may be that of a renewal of this hold
-- that has yet to be recorded, so the caller must start again.
local function stamp(key, value)
  local found = call('get', key)
  if found and found ~= value then
    error({ core.BUSY, -1, 0 })
  end
  return tonumber(found)
end

return {
  -- Keys: a read hold's timeout key. Arguments: lease, tombstone. Reply: 0, or ABSENT.
  raise = { 1, 2, function(key, lease, tombstone)
    return core.stale(tombstone) and core.STALE or core.raise(key, lease) and 0 or core.ABSENT
  end },

  -- Keys: granted permits. Arguments: ids, lease, tombstone. Reply: 0, or ABSENT.
  renew_permits = { 1, 3, function(granted, ids, lease, tombstone)
    local list = use('permits').split(ids)
    if not use('permits_rest').time_left(granted, list) then
      return core.ABSENT
    end
    return core.stale(tombstone) and core.STALE or use('permits').set_lease(granted, list, lease, 'gt')
  end },

  -- Keys: granted permits. Arguments: ids, channel. Reply: 0, or ABSENT unless all were live.
  -- The next operation that has both keys finds them expired, and adds them to the counter.
  end_permits = { 1, 2, function(granted, ids, channel)
    local list = use('permits').split(ids)
    local live = use('permits_rest').time_left(granted, list)
    for _, id in ipairs(list) do
      call('zadd', granted, 'xx', '1', id)
    end
    use('offer')(granted, channel, #list)
    return live and 0 or core.ABSENT
  end },

  -- Keys: a timestamp lock's record. Arguments: owner, field. Reply: its number, or ABSENT.
  recall = { 1, 2, function(record, owner, field)
    local found = call('hmget', record, 'owner', field)
    return found[1] == owner and found[2] or core.ABSENT
  end },

  -- Keys: timestamp lock. Arguments: value, lease, tombstone. Reply: the new value, or ABSENT.
  restamp = { 1, 3, function(key, value, lease, tombstone)
    local ms, now = stamp(key, value), use('now')
    if not ms or ms < now then
      return core.ABSENT
    end
    value = string.format('%.0f', math.max(ms, now + lease))
    return core.stale(tombstone) and core.STALE or call('set', key, value) and value
  end },

  -- Keys: timestamp lock. Arguments: value. Reply: 0, or ABSENT.
  unstamp = { 1, 1, function(key, value)
    return stamp(key, value) and call('del', key) and 0 or core.ABSENT
  end },

  -- Keys: record. Arguments: owner, the new value, the new count or ''. Reply: 0, or ABSENT.
  -- A renewal only raises the value, so a late copy changes nothing.
  note = { 1, 3, function(record, owner, value, count)
    local found = call('hmget', record, 'owner', 'value', 'count')
    if found[1] ~= owner then
      return core.ABSENT
    end
    local ms = math.max(value + 0, found[2] + 0)
    return use('timestamp').note(record, owner, ms, count == '' and found[3] or count) and 0
  end },
}
