-- The permit-expirable semaphore: a string KEYS[k] that holds how many permits are free, and a sorted
-- set KEYS[k + 1] of the granted ones, id -> deadline in Unix ms. `ids` is one or more 16-byte ids,
-- joined. An operation that starts with a serial has a receipt, KEYS[k + 2]: see `once`.
local permits, apart = {}, {}

local NEVER = 922337203685477
local MOST_EXPIRED = '1000' -- taken back at once, to keep the call short

local function split(ids)
  local list = {}
  for i = 1, #ids / 16 do
    list[i] = string.sub(ids, i * 16 - 15, i * 16)
  end
  return list
end

-- Checks both keys, and takes back expired permits. Returns the free permits, or nil if none were set.
local function reclaim(k, channel)
  local free = read_number(k)
  local expired = redis.pcall('zrangebyscore', KEYS[k + 1], '-inf', text(now()), 'limit', '0', MOST_EXPIRED)
  if not unless_wrong_type(expired) then
    expect_type(KEYS[k + 1], 'zset')
  elseif #expired > 0 then
    free = redis.call('incrby', KEYS[k], redis.call('zrem', KEYS[k + 1], unpack(expired)))
    announce_permits(channel, free)
  end
  return free
end

-- The ms until the first of these permits in the set KEYS[g] ends, or nil unless all of them are live.
local function time_left(g, list)
  local first = math.huge
  for _, score in ipairs(redis.call('zmscore', KEYS[g], unpack(list))) do
    first = math.min(first, tonumber(score) or 0)
  end
  return first > now() and (first == NEVER and math.huge or first - now()) or nil
end

-- Gives permits in the set KEYS[g] `lease` from now; -1 never ends. `option` is ZADD's: 'gt' only adds
-- or raises, and 'xx' only changes. Returns how many were new.
local function set_lease(g, list, lease, option)
  local deadline, added = text(lease == '-1' and NEVER or now() + lease), 0
  for _, id in ipairs(list) do
    added = added + redis.call('zadd', KEYS[g], option, deadline, id)
  end
  return added
end

-- As set_lease, for permits that must all be live. Reply: 0, or ABSENT.
local function move_deadlines(g, list, lease, option)
  if not time_left(g, list) then
    return ABSENT
  end
  -- A server that is out of memory refuses ZADD unless the script has begun to write, which this does.
  redis.call('zrem', KEYS[g], '')
  return set_lease(g, list, lease, option)
end

-- A second copy adds none. Reply: the permits left, or BUSY.
function permits.acquire(k, ids, lease, channel)
  local list, free = split(ids), reclaim(k, channel) or 0
  if free < #list and not redis.call('zscore', KEYS[k + 1], list[1]) then
    local first = tonumber(redis.call('zrange', KEYS[k + 1], '0', '0', 'withscores')[2]) or NEVER
    return { BUSY, first < NEVER and math.max(first - now(), 0) or -1, free }
  end
  local added = set_lease(k + 1, list, lease, 'gt')
  if added == 0 then
    return 0
  end
  local ttl = redis.call('pttl', KEYS[k])
  if ttl > 0 then
    redis.call('pexpire', KEYS[k + 1], ttl)
  end
  return redis.call('decrby', KEYS[k], added)
end

-- Reply: how many clients heard of it, or ABSENT unless all were live.
function permits.release(k, ids, channel)
  local list = split(ids)
  reclaim(k, channel)
  local removed = redis.call('zrem', KEYS[k + 1], unpack(list))
  local heard = removed > 0 and announce_permits(channel, redis.call('incrby', KEYS[k], removed))
  return removed == #list and heard or ABSENT
end

-- Reply: 0, or ABSENT.
function permits.renew(k, ids, lease, channel)
  reclaim(k, channel)
  return move_deadlines(k + 1, split(ids), lease, 'gt')
end

-- Reply: 0, or ABSENT.
function permits.expire_in(k, ids, lease, channel)
  local list = split(ids)
  reclaim(k, channel)
  if lease ~= '-1' and tonumber(lease) < (time_left(k + 1, list) or 0) then
    -- Waiters sleep until the deadline that they were told.
    announce_permits(channel, 1)
  end
  return move_deadlines(k + 1, list, lease, 'xx')
end

-- Reply: 1, or ABSENT unless all are live.
function permits.count(k, ids)
  return time_left(k + 1, split(ids)) and 1 or ABSENT
end

-- Reply: the ms left, -1 for never, or ABSENT.
function permits.remaining(k, id, channel)
  reclaim(k, channel)
  local left = time_left(k + 1, { id })
  return left == math.huge and '-1' or left or ABSENT
end

-- Reply: {LIST, free, granted, total}.
function permits.numbers(k, channel)
  local free = reclaim(k, channel)
  local granted = redis.call('zcard', KEYS[k + 1])
  return { LIST, text(free or 0), text(granted), text(free and free + granted or 0) }
end

-- Gives back permits that anybody took, all or none. Reply: 1, or 0 unless all were live.
permits.release_id = once(2, function(k, ids, channel)
  reclaim(k, channel)
  return time_left(k + 1, split(ids)) and permits.release(k, ids, channel) and 1 or 0
end)

-- Sets the total of free and granted permits. Reply: 0.
permits.set = once(2, function(k, total, channel)
  local free = reclaim(k, channel)
  local wanted = total - redis.call('zcard', KEYS[k + 1])
  if wanted ~= free then
    redis.call('set', KEYS[k], text(wanted), 'keepttl')
    announce_permits(channel, tonumber(total))
  end
  return 0
end)

-- Reply: 1, or 0 if the semaphore is absent.
permits.delete = once(2, function(k)
  read_number(k)
  expect_type(KEYS[k + 1], 'zset')
  return math.min(redis.call('del', KEYS[k], KEYS[k + 1]), 1)
end)

-- The next two have only the set, as KEYS[k], for when a migration has the keys on different nodes.

-- Reply: 0, or ABSENT.
function apart.renew_permits(k, ids, lease)
  return move_deadlines(k, split(ids), lease, 'gt')
end

-- Lets the permits expire. The next operation that has both keys takes them back.
-- Reply: 0, or ABSENT unless all were live.
function apart.end_permits(k, ids, channel)
  local list = split(ids)
  local live = time_left(k, list)
  for _, id in ipairs(list) do
    redis.call('zadd', KEYS[k], 'xx', '1', id)
  end
  announce_permits(channel, #list)
  return live and 0 or ABSENT
end

return run({ permits = permits, apart = apart })
