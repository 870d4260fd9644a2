-- What can be asked of, and done to, a hold in a lock's hash, short of releasing it. The fair and
-- read-write locks use these operations where theirs would be the same.
local core = use('core')
local holder = {}

function holder.has(key, field)
  return core.typed(try('hexists', key, field)) == 1
end

-- For an acquire that found the lock or a tombstone: nil if the lock is free, else the reply, which is 0 for a replay.
function holder.obstacle(key, field, lease, tombstone)
  if core.stale(tombstone) then
    return core.STALE
  end
  local shape = use('shape')
  local mode, other = shape.lock(key)
  if other == field or mode == 'write' and holder.has(key, field) then
    core.raise(key, lease)
    return 0
  end
  return mode and shape.busy(key, other)
end

-- For a change to a hold: nil if it may go ahead, else the reply.
function holder.unfit(key, field, tombstone)
  if not holder.has(key, field) then
    return core.ABSENT
  end
  return core.stale(tombstone) and core.STALE or nil
end

-- Keys: lock. Arguments: field, count, tombstone. Reply: 0, or ABSENT.
holder.set_count = { 1, 3, function(key, field, count, tombstone)
  return holder.unfit(key, field, tombstone) or call('hset', key, field, count)
end }

-- Keys: lock. Arguments: field, lease, tombstone. Reply: 0, or ABSENT. Never lowers the TTL.
holder.renew = { 1, 3, function(key, field, lease, tombstone)
  return holder.unfit(key, field, tombstone) or core.raise(key, lease) and 0
end }

-- Keys: lock. Arguments: owner, lease, tombstone, channel. Reply: 0, or ABSENT.
-- Waiters sleep for the TTL that they were told, so they are woken to read the new one.
holder.expire_in = { 1, 4, function(key, owner, lease, tombstone, channel)
  local unfit = holder.unfit(key, owner, tombstone)
  if not unfit and call('pexpire', key, lease) and channel ~= '' then
    core.announce(key, channel, '0')
  end
  return unfit or 0
end }

return holder
