-- Parts of operations, for a hold whose two keys a migration has left on different nodes. Each touches
-- one key. parts.rs has their order, and passes on the numbers that they reply with.
local core = use('core')

-- The reply unless the timestamp lock's `value` is live and the owner's. If the lock is here after all,
-- it may have been renewed since it was read, and the caller must start again.
local function unfit(record, owner, value, key)
  local found = call('hmget', record, 'owner', 'value', value)
  if found[1] ~= owner or found[2] ~= value and found[3] ~= owner or value + 0 < use('now') then
    return try('exists', key) == 1 and { core.YIELDED } or core.ABSENT
  end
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

  -- Keys: timestamp lock. Reply: its value, or ABSENT.
  value = { 1, 0, function(key)
    return select(2, use('timestamp_rest').expiry(key)) or core.ABSENT
  end },

  -- The next three have the record as their key, and start with the arguments owner, value, lock.
  -- They may reply as `unfit` does.

  -- Reply: the count.
  count = { 1, 3, function(record, owner, value, key)
    return unfit(record, owner, value, key) or call('hget', record, 'count')
  end },

  -- Arguments: ..., count, tombstone. Reply: 0.
  recount = { 1, 5, function(record, owner, value, key, count, tombstone)
    return unfit(record, owner, value, key) or core.stale(tombstone) and core.STALE
      or call('hset', record, 'count', count)
  end },

  -- Arguments: ..., lease. Reply: the lock's next value. It is recorded as the owner's before it is
  -- written, so the hold is known whether or not that happens.
  plan = { 1, 4, function(record, owner, value, key, lease)
    local reply = unfit(record, owner, value, key)
    if reply then
      return reply
    end
    local ms = math.max(value + 0, use('now') + lease)
    value = string.format('%.0f', ms)
    call('hset', record, value, owner)
    core.raise(record, string.format('%.0f', ms + 60000 - use('now')))
    return value
  end },

  -- Keys: timestamp lock. Arguments: value, the next value or '' for none, tombstone.
  -- Reply: 0, ABSENT, or YIELDED if it has another value by now.
  swap = { 1, 3, function(key, value, next_value, tombstone)
    local found = call('get', key)
    if found ~= value then
      return found and { core.YIELDED } or core.ABSENT
    elseif next_value == '' then
      return call('del', key) and 0
    elseif value + 0 < use('now') then
      return core.ABSENT
    end
    return core.stale(tombstone) and core.STALE or call('set', key, next_value) and 0
  end },
}
