-- The exclusive lock: a hash with one field, owner -> count. An empty channel announces nothing.
-- The fair and read-write locks use these operations where theirs would be the same.
local use = ...
local core = use('core')
local call, try = redis.call, redis.pcall
local lock = {}

-- Writes a first hold. Scripts do not roll back, and a lock must never be left without a TTL.
function lock.take(key, field, lease)
  call('hset', key, field, '1')
  local reply = try('pexpire', key, lease)
  if reply ~= 1 then
    call('del', key)
    error(reply)
  end
  return 0
end

function lock.has(key, field)
  return core.typed(try('hexists', key, field)) == 1
end

-- For an acquire: nil if the lock is free, else the reply, which is 0 for a replay.
function lock.obstacle(key, field, lease, tombstone)
  if try('exists', key, tombstone) == 0 then
    return nil
  elseif core.stale(tombstone) then
    return core.STALE
  end
  local shape = use('shape')
  local mode, holder = shape.lock(key)
  if holder == field or mode == 'write' and lock.has(key, field) then
    core.raise(key, lease)
    return 0
  end
  return mode and shape.busy(key, holder)
end

-- For a change to a hold: nil if it may go ahead, else the reply.
function lock.unfit(key, field, tombstone)
  if not lock.has(key, field) then
    return core.ABSENT
  end
  return core.stale(tombstone) and core.STALE or nil
end

-- Keys: lock. Arguments: owner, lease, tombstone. Reply: 0, or BUSY.
lock.acquire = { 1, 3, function(key, owner, lease, tombstone)
  return lock.obstacle(key, owner, lease, tombstone) or lock.take(key, owner, lease)
end }

-- Keys: lock. Arguments: field, count, tombstone. Reply: 0, or ABSENT.
lock.set_count = { 1, 3, function(key, field, count, tombstone)
  return lock.unfit(key, field, tombstone) or call('hset', key, field, count)
end }

-- Keys: lock. Arguments: field, lease, tombstone. Reply: 0, or ABSENT. Never lowers the TTL.
lock.renew = { 1, 3, function(key, field, lease, tombstone)
  return lock.unfit(key, field, tombstone) or core.raise(key, lease) and 0
end }

-- Keys: lock. Arguments: owner, lease, tombstone, channel. Reply: 0, or ABSENT.
-- Waiters sleep for the TTL that they were told, so they are woken to read the new one.
lock.expire_in = { 1, 4, function(key, owner, lease, tombstone, channel)
  local unfit = lock.unfit(key, owner, tombstone)
  if not unfit and call('pexpire', key, lease) and channel ~= '' then
    core.announce(key, channel, '0')
  end
  return unfit or 0
end }

-- Keys: lock. Arguments: owner, channel. Reply: the number of listeners, or ABSENT.
-- An owner is never used again, so a late copy finds nothing.
lock.release = { 1, 2, function(key, owner, channel)
  local removed = try('hdel', key, owner)
  if removed ~= 1 then
    core.typed(removed)
    return core.ABSENT
  end
  return channel ~= '' and core.announce(key, channel, '0') or 0
end }

return lock
