-- The group lock: a hash KEYS[k] in which each locked value has three fields.
--
--   <value>                      its owner
--   <value>:<owner>:expire_time  when the hold ends, in Unix ms
--   <value>:<owner>:lock_count   the hold count
--
-- `values` is the digests of the caller's values, with spaces between. The hash lives as long as its
-- longest hold, so its TTL is only raised.
local group = {}

local function fields(value, owner)
  return value .. ':' .. owner .. ':expire_time', value .. ':' .. owner .. ':lock_count'
end

-- The owner of a value, the ms that it has left (negative once it has run out) and its count; or nil.
local function holder(k, value)
  local owner = unless_wrong_type(redis.pcall('hget', KEYS[k], value))
  if owner then
    local found = redis.call('hmget', KEYS[k], fields(value, owner))
    return owner, (tonumber(found[1]) or 0) - now(), found[2] or '1'
  end
end

-- Java's '0' wakes one waiter, which may want other values, and its '1' only those that are asleep.
local function announce(channel)
  publish(channel, '1')
  return publish(channel, '0')
end

-- Reply: {LIST, ms until the last hold ends, owner, count, ...}, or ABSENT. Other data is refused.
function group.holders(k, values)
  if redis.call('exists', KEYS[k]) == 0 then
    return ABSENT
  elseif not is_group(k) then
    foreign(k, 'a hash that is not a group lock')
  end
  local reply, longest, seen = { LIST, '' }, -1, {}
  for value in string.gmatch(values, '%S+') do
    local owner, left, count = holder(k, value)
    if owner and left >= 0 then
      seen[owner] = seen[owner] or #reply + 1
      reply[seen[owner]], reply[seen[owner] + 1], longest = owner, count, math.max(longest, left)
    end
  end
  reply[2] = text(longest)
  return longest >= 0 and reply or ABSENT
end

-- Reply: the owner's hold count, or ABSENT unless it has all the values.
function group.count(k, values, owner)
  local least = math.huge
  for value in string.gmatch(values, '%S+') do
    local found, left, count = holder(k, value)
    if found ~= owner or left < 0 then
      return ABSENT
    end
    least = math.min(least, count + 0)
  end
  return least
end

-- Calls `change` with each value and its two fields, if the owner has them all. Reply: 0, or ABSENT.
local function update(k, values, owner, change)
  if group.count(k, values, owner) == ABSENT then
    return ABSENT
  end
  -- A server that is out of memory refuses HSET unless the script has begun to write, which this does.
  redis.call('hdel', KEYS[k], '')
  for value in string.gmatch(values, '%S+') do
    change(value, fields(value, owner))
  end
  return 0
end

-- Re-entry. The count is stored, not added to. Reply: 0, or ABSENT.
function group.set_count(k, values, owner, count)
  return update(k, values, owner, function(_, _, field)
    redis.call('hset', KEYS[k], field, count)
  end)
end

-- Never shortens the hold. Reply: how many clients listen on `channel`, if one is given; or ABSENT.
function group.renew(k, values, owner, lease, channel)
  return update(k, values, owner, function(_, field)
    redis.call('hset', KEYS[k], field, text(math.max(redis.call('hget', KEYS[k], field) + 0, now() + lease)))
  end) == 0 and raise_ttl(k, lease) and (channel and publish(channel) or 0) or ABSENT
end

-- As `rename`, if `from` has all the values.
local function rename_owner(k, values, from, to)
  update(k, values, from, function(value, ...)
    local found, deadline_field, count_field = redis.call('hmget', KEYS[k], ...), fields(value, to)
    redis.call('hset', KEYS[k], value, to, deadline_field, found[1], count_field, found[2] or '1')
    redis.call('hdel', KEYS[k], ...)
  end)
end

-- As lock.adopt.
function group.adopt(k, values, owner, from, lease)
  rename_owner(k, values, from, owner)
  return group.renew(k, values, owner, lease)
end

-- As lock.expire_in.
function group.expire_in(k, values, owner, left_field, lease, channel)
  rename_owner(k, values, owner, left_field)
  local others = unless_wrong_type(redis.pcall('hlen', KEYS[k]))
  if update(k, values, left_field, function(_, field)
    redis.call('hset', KEYS[k], field, text(now() + lease))
    others = others - 3
  end) == ABSENT then
    return ABSENT
  elseif others == 0 then
    redis.call('pexpire', KEYS[k], lease)
  end
  raise_ttl(k, lease)
  announce(channel)
  return 0
end

-- Reply: 0, or BUSY.
function group.acquire(k, values, owner, lease)
  local held = group.holders(k, values)
  if held ~= ABSENT then
    -- The holder is the caller itself if an earlier copy of its request ran.
    return held[3] == owner and group.renew(k, values, owner, lease) == 0 and 0 or { BUSY, held[2] + 1, 0 }
  end
  local deadline = text(now() + lease)
  for value in string.gmatch(values, '%S+') do
    -- Java's release goes by these fields alone, so an overdue owner could otherwise free our value.
    local overdue, deadline_field, count_field = holder(k, value), fields(value, owner)
    if overdue then
      redis.call('hdel', KEYS[k], fields(value, overdue))
    end
    redis.call('hset', KEYS[k], value, owner, deadline_field, deadline, count_field, '1')
  end
  raise_ttl(k, lease)
  return 0
end

-- Frees what the owner still has. Reply: how many clients heard of it, or ABSENT unless it had all
-- the values, or with `some_suffice` any.
function group.release(k, values, owner, channel, some_suffice)
  local any, all = false, true
  for value in string.gmatch(values, '%S+') do
    local found, left = holder(k, value)
    if found == owner then
      any = redis.call('hdel', KEYS[k], value, fields(value, owner))
    else
      -- Java leaves these two behind when it takes over a value.
      unless_wrong_type(redis.pcall('hdel', KEYS[k], fields(value, owner)))
    end
    all = all and found == owner and left >= 0
  end
  local heard = any and announce(channel)
  return (all or some_suffice) and heard or ABSENT
end

-- Frees the values, whoever holds them. Reply: as group.holders.
function group.force(k, values, channel)
  local reply = group.holders(k, values)
  for value in string.gmatch(values, '%S+') do
    redis.call('hdel', KEYS[k], value, fields(value, holder(k, value) or ''))
  end
  announce(channel)
  return reply
end

return run({ group = group })
