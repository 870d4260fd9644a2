-- The semaphore: a string KEYS[k] that holds how many permits are free. Each change has a receipt,
-- KEYS[k + 1], and starts with its serial: see `once`.
local semaphore = {}

-- Adds permits of either sign, and keeps the TTL. Returns how many clients heard of it.
local function add(k, permits, channel)
  local sum = (read_number(k) or 0) + permits
  if sum > 2147483647 or sum < -2147483648 then
    error({ INVALID, 'the number of permits would not fit in 32 bits' })
  end
  -- These permits have no lease, so they must get back into a server that is out of memory. It refuses
  -- commands that can take memory unless the script has begun to write, which this does.
  redis.call('del', KEYS[k + 1])
  return announce_permits(channel, redis.call('incrby', KEYS[k], permits))
end

-- Reply: the permits left, or BUSY.
semaphore.acquire = once(1, function(k, permits)
  local free = read_number(k) or 0
  return free < permits + 0 and { BUSY, -1, free } or redis.call('decrby', KEYS[k], permits)
end)

-- Reply: how many clients heard of it.
semaphore.release = once(1, add)

-- Gives back what the unanswered acquire with the serial `acquire` took, if it ran. Reply: as release.
semaphore.withdraw = once(1, function(k, permits, acquire, channel)
  return read_receipt(k + 1) == acquire and add(k, permits, channel) or 0
end)

-- Reply: 1, or 0 if the semaphore is absent.
semaphore.release_if_exists = once(1, function(k, permits, channel)
  return read_number(k) and add(k, permits, channel) and 1 or 0
end)

-- A `ttl` of -1 means none. Reply: 1, or 0 if the semaphore is present.
semaphore.try_set = once(1, function(k, permits, ttl, channel)
  if read_number(k) then
    return 0
  end
  redis.call('set', KEYS[k], permits, unpack(ttl ~= '-1' and { 'px', ttl } or {}))
  announce_permits(channel, tonumber(permits))
  return 1
end)

-- Sets the TTL, or with -1 removes it. If `granted` is given, so it does for KEYS[k + 2], the set of a
-- permit-expirable semaphore. Reply: 1, or 0 if the semaphore is absent.
semaphore.expire = once(1, function(k, ttl, granted)
  if not read_number(k) then
    return 0
  elseif granted then
    expect_type(KEYS[k + 2], 'zset')
  end
  for i = k, granted and k + 2 or k, 2 do
    if ttl == '-1' then
      redis.call('persist', KEYS[i])
    else
      redis.call('pexpire', KEYS[i], ttl)
    end
  end
  return 1
end)

-- Reply: the TTL in ms, -1 for none, or ABSENT.
function semaphore.ttl(k)
  return read_number(k) and text(redis.call('pttl', KEYS[k])) or ABSENT
end

-- Reply: the permits that it had.
semaphore.drain = once(1, function(k)
  local _, value = read_number(k)
  if value then
    redis.call('set', KEYS[k], '0', 'keepttl')
  end
  return value or 0
end)

-- Reply: 1, or 0 if the semaphore is absent.
semaphore.delete = once(1, function(k)
  return read_number(k) and redis.call('del', KEYS[k]) or 0
end)

return run({ semaphore = semaphore })
