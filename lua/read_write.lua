--!df flags=allow-undeclared-keys
-- The read-write lock: a hash KEYS[k] of `mode`, `<owner>` -> reads and `<owner>:write` -> writes.
--
-- Each read hold also has timeout keys, `<tag>:<owner>:rwlock_timeout:<n>`, whose TTL is its lease. A
-- release reads those of the other readers, so they cannot be declared beforehand.
local rw, apart = {}, {}

local SAMPLE = 6 -- fields that a release looks at first
local MOST_SCANNED = 1000 -- with more readers than this, the hash keeps its TTL

local function timeout_key(tag, owner, n)
  return tag .. ':' .. owner .. ':rwlock_timeout:' .. n
end

local function set_timeout(key, lease)
  return redis.call('pexpire', key, lease) == 1
end

local function raise_timeout(key, lease)
  return redis.call('pttl', key) > tonumber(lease) or set_timeout(key, lease)
end

-- Sets the TTL of an owner's timeout keys with `set`, and raises that of the hash. Returns 0, or the
-- reply if it cannot. Only the longest lease counts, so the first key is enough: a migration can
-- leave the others out, or out of reach.
local function set_read_lease(k, owner, lease, tag, set)
  if not holds(k, owner) then
    return ABSENT
  elseif not set(timeout_key(tag, owner, 1), lease) then
    return is_moving(tag) and MOVING or ABSENT
  end
  for n = 2, tonumber(redis.call('hget', KEYS[k], owner)) do
    pcall(set, timeout_key(tag, owner, n), lease)
  end
  return raise_ttl(k, lease) and 0
end

local function longest_lease(fields, tag)
  local longest = 0
  for i = 1, #fields, 2 do
    for n = 1, tonumber(fields[i + 1]) or 0 do
      longest = math.max(longest, redis.call('pttl', timeout_key(tag, fields[i], n)))
    end
  end
  return longest
end

-- As `rename`, for a reader, whose lease moves too. Returns nil, or the reply if it must wait.
local function rename_reader(k, from, to, tag)
  if holds(k, to) then
    rename(k, from, to)
  elseif holds(k, from) then
    if is_moving(tag) then
      return MOVING
    end
    local count = redis.call('hget', KEYS[k], from)
    local lease = longest_lease({ from, count }, tag)
    if lease > 0 and rename(k, from, to) then
      redis.call('set', timeout_key(tag, to, 1), '1', 'px', lease)
      for n = 1, tonumber(count) do
        redis.call('del', timeout_key(tag, from, n))
      end
    end
  end
end

-- Lowers the hash's TTL to the longest read lease that remains, and deletes it if there is none.
-- Returns whether the hash is gone.
local function fit_ttl_to_readers(k, tag)
  local size, longest = redis.call('hlen', KEYS[k]), 0
  if size > 1 then
    if is_moving(tag) then
      return false
    elseif size > SAMPLE then
      local sample = longest_lease(redis.call('hrandfield', KEYS[k], SAMPLE, 'withvalues'), tag)
      if size > MOST_SCANNED or sample > 0 and sample + 1000 > redis.call('pttl', KEYS[k]) then
        return false
      end
    end
    longest = longest_lease(redis.call('hgetall', KEYS[k]), tag)
  end
  if longest > 0 then
    -- One ms more, for the clock may have moved since the lease was read.
    redis.call('pexpire', KEYS[k], longest + 1)
    return false
  end
  redis.call('del', KEYS[k])
  return true
end

-- `1` wakes every Java waiter that is asleep; `0` is remembered for one that is about to sleep.
local function wake_all(channel)
  return publish(channel, '1') > 0 and publish(channel, '0') or 0
end

local function create(k, mode, field, lease)
  take(k, field, lease)
  redis.call('hset', KEYS[k], 'mode', mode)
  return 0
end

-- `writer` is the field of the caller's own write hold, or ''.
-- Reply: 0, BUSY, or ABSENT if that write hold is gone.
function rw.read_acquire(k, owner, lease, tag, writer)
  local mode = lock_mode(k)
  if writer ~= '' then
    if mode ~= 'write' or not holds(k, writer) then
      return ABSENT
    end
  elseif mode and mode ~= 'read' then
    return { BUSY, redis.call('pttl', KEYS[k]), 0 }
  end
  -- A second copy must not create a timeout key that has yet to be migrated here.
  if mode and is_moving(tag) and holds(k, owner) then
    return MOVING
  end
  redis.call('set', timeout_key(tag, owner, 1), '1', 'px', lease)
  if not mode then
    return create(k, 'read', owner, lease)
  end
  redis.call('hsetnx', KEYS[k], owner, '1')
  return raise_ttl(k, lease) and 0
end

-- Reply: 0, or ABSENT.
function rw.read_set_count(k, owner, count, tag)
  if not holds(k, owner) then
    return ABSENT
  end
  local old = tonumber(redis.call('hget', KEYS[k], owner))
  if not is_moving(tag) then
    local lease = redis.call('pttl', timeout_key(tag, owner, 1))
    if lease <= 0 then
      return ABSENT
    end
    for n = old + 1, tonumber(count) do
      redis.call('set', timeout_key(tag, owner, n), '1', 'px', lease)
    end
  end
  for n = count + 1, old do
    redis.pcall('del', timeout_key(tag, owner, n))
  end
  return redis.call('hset', KEYS[k], owner, count)
end

-- Reply: 0, or ABSENT.
function rw.read_renew(k, owner, lease, tag)
  return set_read_lease(k, owner, lease, tag, raise_timeout)
end

-- As lock.adopt. A writer's own read hold is refused, since its write hold would go on.
function rw.read_adopt(k, owner, from, lease, tag)
  if unless_wrong_type(redis.pcall('hget', KEYS[k], 'mode')) ~= 'read' then
    return ABSENT
  end
  return rename_reader(k, from, owner, tag) or rw.read_renew(k, owner, lease, tag)
end

-- As lock.expire_in.
function rw.read_expire_in(k, owner, left_field, lease, tag, channel)
  local reply = rename_reader(k, owner, left_field, tag) or set_read_lease(k, left_field, lease, tag, set_timeout)
  if reply == 0 and redis.call('hget', KEYS[k], 'mode') == 'read' then
    fit_ttl_to_readers(k, tag)
    publish(channel, '0')
  end
  return reply
end

-- Reply: how many clients listen, or ABSENT.
function rw.read_release(k, owner, tag, channel)
  local fields = unless_wrong_type(redis.pcall('hmget', KEYS[k], owner, 'mode'))
  if not fields or not fields[1] then
    return ABSENT
  end
  redis.call('hdel', KEYS[k], owner)
  for n = 1, tonumber(fields[1]) do
    redis.pcall('del', timeout_key(tag, owner, n))
  end
  if fields[2] == 'write' then
    return 0
  end
  -- While readers remain, the listeners are only counted, so that the client can make room for a writer.
  return publish(channel, fit_ttl_to_readers(k, tag) and '0')
end

-- Reply: 0, or BUSY.
function rw.write_acquire(k, field, lease)
  return obstacle(k, field, lease) or create(k, 'write', field, lease)
end

-- As lock.expire_in, but the writer's own read hold is never cut short.
function rw.write_expire_in(k, field, left_field, lease, channel)
  if not rename(k, field, left_field) then
    return ABSENT
  elseif redis.call('hlen', KEYS[k]) > 2 then
    return raise_ttl(k, lease) and 0
  end
  redis.call('pexpire', KEYS[k], lease)
  publish(channel, '0')
  return 0
end

-- A read hold that remains makes this a downgrade. Reply: how many clients heard of it, or ABSENT.
function rw.write_release(k, field, tag, channel)
  if unless_wrong_type(redis.pcall('hdel', KEYS[k], field)) ~= 1 then
    return ABSENT
  elseif not fit_ttl_to_readers(k, tag) then
    redis.call('hset', KEYS[k], 'mode', 'read')
  end
  return wake_all(channel)
end

-- Deletes the lock if it is in that mode. Reply: as `holders`; ABSENT in the other mode.
function rw.force(k, mode, channel)
  if lock_mode(k, true) ~= mode then
    return ABSENT
  end
  local reply = holders(k)
  redis.call('del', KEYS[k])
  if mode == 'write' then
    wake_all(channel)
  else
    publish(channel, '0')
  end
  return reply
end

-- Renews the timeout key KEYS[k] alone, while a migration has it on another node than the hash.
-- Reply: 0, or ABSENT.
function apart.raise(k, lease)
  return raise_ttl(k, lease) and 0 or ABSENT
end

return run({ rw = rw, apart = apart })
