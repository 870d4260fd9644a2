-- The reentrant, spin and fenced locks: a hash KEYS[k] with one field, owner -> hold count.
-- The fair and read-write locks use these operations too, where theirs would be the same.
--
-- An owner is never used again, so a request that arrives late cannot touch a later hold. An empty
-- `channel` means a spin lock, which publishes nothing.
local lock, fenced = {}, {}

local function announce(channel)
  return channel ~= '' and publish(channel, '0') or 0
end

-- Reply: 0, or BUSY.
function lock.acquire(k, owner, lease)
  return redis.call('exists', KEYS[k]) == 1 and obstacle(k, owner, lease) or take(k, owner, lease)
end

-- Reply: how many clients heard of it, or ABSENT.
function lock.release(k, owner, channel)
  if unless_wrong_type(redis.pcall('hdel', KEYS[k], owner)) ~= 1 then
    return ABSENT
  end
  return announce(channel)
end

-- Re-entry. The count is stored, not added to, so a second copy changes nothing. Reply: 0, or ABSENT.
function lock.set_count(k, owner, count)
  return holds(k, owner) and redis.call('hset', KEYS[k], owner, count) or ABSENT
end

-- Never lowers the TTL. Reply: 0, or ABSENT.
function lock.renew(k, owner, lease)
  return holds(k, owner) and raise_ttl(k, lease) and 0 or ABSENT
end

-- Moves somebody's exclusive hold to `field`, and renews it. A reader's field looks the same, and is
-- refused. So is a writer that also reads, since its read hold would go on under the new writer.
-- Reply: 0, or ABSENT.
function lock.adopt(k, field, from, lease)
  if holds(k, 'mode') and (not string.find(field, ':write$') or redis.call('hlen', KEYS[k]) > 2) then
    return ABSENT
  end
  return rename(k, from, field) and lock.renew(k, field, lease) or ABSENT
end

-- Renews a hold that the client passes among its waiters. Reply: how many clients listen, or ABSENT.
function lock.confirm(k, owner, lease, channel)
  if lock.renew(k, owner, lease) == ABSENT then
    return ABSENT
  end
  return channel ~= '' and publish(channel) or 0
end

-- Leaves the hold to run out, under `left_field`. Waiters sleep for the TTL that they were told, so
-- they are woken to read the new one. Reply: 0, or ABSENT.
function lock.expire_in(k, owner, left_field, lease, channel)
  if not rename(k, owner, left_field) then
    return ABSENT
  end
  redis.call('pexpire', KEYS[k], lease)
  announce(channel)
  return 0
end

-- Deletes the lock, whoever holds it. Reply: as `holders`.
function lock.force(k, channel)
  local reply = holders(k)
  if reply ~= ABSENT then
    redis.call('del', KEYS[k])
    announce(channel)
  end
  return reply
end

-- Reply: the owner's hold count, or ABSENT.
function lock.count(k, owner)
  return tonumber(unless_wrong_type(redis.pcall('hget', KEYS[k], owner)) or ABSENT) or ABSENT
end

lock.holders = holders

-- Reply: the integer in the string KEYS[k], such as a token counter; 0 if it is absent.
function lock.number(k)
  return select(2, read_number(k)) or 0
end

-- Does nothing, for a request that is sent only to leave a tombstone.
function lock.nothing()
  return 0
end

-- A fenced lock also has a counter, KEYS[k + 1]: the latest token that was given out.

local function not_a_token(k)
  foreign(k, 'a token key that is not a counter')
end

-- The token is above the counter, and at least the server's time in microseconds, so it rises even
-- if Redis has lost the counter. Reply: the token, or BUSY.
function fenced.acquire(k, owner, lease)
  local reply = obstacle(k, owner, lease)
  if reply then
    -- A second copy gets the token of the first: nobody can have raised it during the hold.
    return reply == 0 and (redis.call('get', KEYS[k + 1]) or not_a_token(k)) or reply
  end
  local time = redis.call('time')
  local token = redis.pcall('incr', KEYS[k + 1])
  if type(token) == 'table' then
    if string.find(token.err, 'WRONGTYPE') or string.find(token.err, 'integer') then
      not_a_token(k)
    end
    error(token)
  elseif token < 1 then
    redis.call('decr', KEYS[k + 1])
    not_a_token(k)
  end
  local microseconds = time[1] * 1000000 + time[2]
  if token < microseconds then
    token = microseconds
    redis.call('set', KEYS[k + 1], text(token))
  end
  take(k, owner, lease)
  -- Lua's numbers are exact only below 2^53.
  return token < 2 ^ 53 and text(token) or redis.call('get', KEYS[k + 1])
end

-- As lock.adopt. Reply: the hold's token, 0 if it has none, or ABSENT.
function fenced.adopt(k, owner, from, lease)
  local token = lock.number(k + 1)
  return lock.adopt(k, owner, from, lease) == 0 and token or ABSENT
end

return run({ lock = lock, fenced = fenced })
