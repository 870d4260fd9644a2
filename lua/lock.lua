-- Takes and releases the exclusive lock: a hash with one field, owner -> count. These are the most
-- frequent operations, so they load other modules only off their usual path.
local use = ...
local try = redis.pcall

-- Writes a first hold. Scripts do not roll back, and a lock must never be left without a TTL.
local function take(key, field, lease)
  redis.call('hset', key, field, '1')
  local reply = try('pexpire', key, lease)
  if reply ~= 1 then
    redis.call('del', key)
    error(reply)
  end
  return 0
end

-- For an acquire: false if the lock is free, else the reply, which is 0 for a replay.
local function obstacle(key, field, lease, tombstone)
  return try('exists', key, tombstone) ~= 0 and use('holder').obstacle(key, field, lease, tombstone)
end

return {
  take = take,
  obstacle = obstacle,

  -- Keys: lock. Arguments: owner, lease, tombstone. Reply: 0, or BUSY.
  acquire = { 1, 3, function(key, owner, lease, tombstone)
    return obstacle(key, owner, lease, tombstone) or take(key, owner, lease)
  end },

  -- Keys: lock. Arguments: owner, channel or ''. Reply: the number of listeners, or ABSENT.
  -- An owner is never used again, so a late copy finds nothing.
  release = { 1, 2, function(key, owner, channel)
    local removed = try('hdel', key, owner)
    if removed ~= 1 then
      use('core').typed(removed)
      return use('core').ABSENT
    end
    return channel ~= '' and use('announce')(key, channel, '0') or 0
  end },
}
