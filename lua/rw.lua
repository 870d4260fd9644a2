-- The read-write lock: a hash of `mode`, `<owner>` -> reads and `<owner>:write` -> writes. Each read
-- hold also has a timeout key, `<tag>:<owner>:rwlock_timeout:<n>`, whose TTL is its lease.
local core = use('core')

local SAMPLE = 6 -- fields that a release looks at first
local MOST_SCANNED = 1000 -- with more readers than this, the hash keeps its TTL

local function timeout_key(tag, owner, n)
  return tag .. ':' .. owner .. ':rwlock_timeout:' .. n
end

-- Sets the TTL of an owner's timeout keys with `set`. Returns whether the first was there. Only the
-- longest lease counts, so that one is enough: a migration can leave the others out, or out of reach.
local function each_timeout(key, owner, tag, set, lease)
  local first = set(timeout_key(tag, owner, 1), lease)
  for n = 2, tonumber(call('hget', key, owner)) do
    pcall(set, timeout_key(tag, owner, n), lease)
  end
  return first
end

local function longest_lease(fields, tag)
  local longest = 0
  for i = 1, #fields, 2 do
    for n = 1, tonumber(fields[i + 1]) or 0 do
      longest = math.max(longest, call('pttl', timeout_key(tag, fields[i], n)))
    end
  end
  return longest
end

-- In read mode, lowers the hash's TTL to the longest remaining lease, and deletes it if there is
-- none. Returns whether the hash is gone.
local function settle(key, tag, tombstone)
  local size, longest = call('hlen', key), 0
  if size > 1 then
    if core.is_moving(tombstone) then
      return false
    elseif size > SAMPLE then
      local sample = longest_lease(call('hrandfield', key, SAMPLE, 'withvalues'), tag)
      if size > MOST_SCANNED or sample > 0 and sample + 1000 > call('pttl', key) then
        return false
      end
    end
    longest = longest_lease(call('hgetall', key), tag)
  end
  if longest > 0 then
    -- One ms more, for the clock may have moved since the lease was read.
    call('pexpire', key, longest + 1)
    return false
  end
  call('del', key)
  return true
end

-- `1` wakes every Java waiter that is asleep; `0` is remembered for one that is about to sleep.
local function wake_all(key, channel)
  local heard = core.announce(key, channel, '1')
  return heard > 0 and core.announce(key, channel, '0') or 0
end

local function create(key, mode, field, lease)
  use('take')(key, field, lease)
  call('hset', key, 'mode', mode)
  return 0
end

return {
  -- Keys: lock. Arguments: owner, lease, tombstone, tag, the caller's write field or ''.
  -- Reply: 0, BUSY, or ABSENT if that write hold is gone.
  read_acquire = { 1, 5, function(key, owner, lease, tombstone, tag, writer)
    local mode, holder
    if try('exists', key, tombstone) ~= 0 then
      if core.stale(tombstone) then
        return core.STALE
      end
      mode, holder = use('shape').lock(key)
    end
    if writer ~= '' then
      if mode ~= 'write' or not use('holder').has(key, writer) then
        return core.ABSENT
      end
    elseif mode and mode ~= 'read' then
      return use('shape').busy(key, holder)
    end
    -- A replay must not create a timeout key that has yet to be migrated here.
    if mode and core.is_moving(tombstone) and call('hexists', key, owner) == 1 then
      return core.MOVING
    end
    call('set', timeout_key(tag, owner, 1), '1', 'px', lease)
    if not mode then
      return create(key, 'read', owner, lease)
    end
    call('hsetnx', key, owner, '1')
    return core.raise(key, lease) and 0
  end },

  -- Keys: lock. Arguments: owner, count, tombstone, tag. Reply: 0, or ABSENT.
  read_set_count = { 1, 4, function(key, owner, count, tombstone, tag)
    local unfit = use('holder').unfit(key, owner, tombstone)
    if unfit then
      return unfit
    end
    local old = tonumber(call('hget', key, owner))
    if not core.is_moving(tombstone) then
      local lease = call('pttl', timeout_key(tag, owner, 1))
      if lease <= 0 then
        return core.ABSENT
      end
      for n = old + 1, tonumber(count) do
        call('set', timeout_key(tag, owner, n), '1', 'px', lease)
      end
    end
    for n = count + 1, old do
      try('del', timeout_key(tag, owner, n))
    end
    return call('hset', key, owner, count)
  end },

  -- Keys: lock. Arguments: owner, lease, tombstone, tag. Reply: 0, or ABSENT.
  read_renew = { 1, 4, function(key, owner, lease, tombstone, tag)
    local unfit = use('holder').unfit(key, owner, tombstone)
    if not unfit and not each_timeout(key, owner, tag, core.raise, lease) then
      unfit = core.is_moving(tombstone) and core.MOVING or core.ABSENT
    end
    return unfit or core.raise(key, lease) and 0
  end },

  -- Keys: lock. Arguments: owner, lease, tombstone, tag, channel. Reply: 0, or ABSENT.
  read_expire_in = { 1, 5, function(key, owner, lease, tombstone, tag, channel)
    local unfit = use('holder').unfit(key, owner, tombstone)
    if unfit then
      return unfit
    end
    if not each_timeout(key, owner, tag, function(timeout) return call('pexpire', timeout, lease) == 1 end) then
      return core.is_moving(tombstone) and core.MOVING or core.ABSENT
    end
    core.raise(key, lease)
    if call('hget', key, 'mode') == 'read' then
      settle(key, tag, tombstone)
      core.announce(key, channel, '0')
    end
    return 0
  end },

  -- Keys: lock. Arguments: owner, tombstone, tag, channel. Reply: the number of listeners, or ABSENT.
  read_release = { 1, 4, function(key, owner, tombstone, tag, channel)
    local fields = core.typed(try('hmget', key, owner, 'mode'))
    if not fields or not fields[1] then
      return core.ABSENT
    end
    call('hdel', key, owner)
    for n = 1, tonumber(fields[1]) do
      try('del', timeout_key(tag, owner, n))
    end
    if fields[2] == 'write' then
      return 0
    elseif settle(key, tag, tombstone) then
      return core.announce(key, channel, '0')
    end
    -- Nobody is woken, but readers stand back if a writer is listening.
    return core.announce(key, channel)
  end },

  -- Keys: lock. Arguments: write field, lease, tombstone. Reply: 0, or BUSY.
  write_acquire = { 1, 3, function(key, field, lease, tombstone)
    return try('exists', key, tombstone) ~= 0 and use('holder').obstacle(key, field, lease, tombstone)
      or create(key, 'write', field, lease)
  end },

  -- Keys: lock. Arguments: write field, lease, tombstone, channel. Reply: 0, or ABSENT.
  -- The writer's own read hold is never cut short.
  write_expire_in = { 1, 4, function(key, field, lease, tombstone, channel)
    local alone = core.typed(try('hlen', key)) == 2
    return (alone and use('holder').expire_in or use('holder').renew)[3](key, field, lease, tombstone, channel)
  end },

  -- Keys: lock. Arguments: write field, tombstone, tag, channel.
  -- Reply: the number of listeners, or ABSENT. A read hold that remains is a downgrade.
  write_release = { 1, 4, function(key, field, tombstone, tag, channel)
    if core.typed(try('hdel', key, field)) ~= 1 then
      return core.ABSENT
    elseif not settle(key, tag, tombstone) then
      call('hset', key, 'mode', 'read')
    end
    return wake_all(key, channel)
  end },

  -- Keys: lock. Arguments: mode, tombstone, channel. Reply: as query.holders; ABSENT in the other mode.
  force = { 1, 3, function(key, mode, tombstone, channel)
    if use('shape').lock(key, true) ~= mode then
      return core.ABSENT
    end
    local reply = use('query').remove(key, tombstone)
    if type(reply) == 'table' and mode == 'write' then
      wake_all(key, channel)
    elseif type(reply) == 'table' then
      core.announce(key, channel, '0')
    end
    return reply
  end },
}
