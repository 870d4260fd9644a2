-- The permit-expirable semaphore: a counter of available permits, and a sorted set of granted ones,
-- id -> deadline in Unix ms. These are every operation's first two keys. `ids` is one or more
-- 16-byte ids, joined. A lease of -1 never ends.
local use = ...
local core, shape, counter = use('core'), use('shape'), use('counter')
local call, once = redis.call, counter.once

local NEVER = 922337203685477
local MOST_REAPED = '1000' -- in one call, to keep it short

local function split(ids)
  local list = {}
  for i = 1, #ids, 16 do
    list[#list + 1] = string.sub(ids, i, i + 15)
  end
  return list
end

local function deadline(now, lease)
  return lease == '-1' and NEVER or now + lease
end

-- Checks both keys and takes back expired permits. Returns the time and the available permits.
local function reap(key, channel)
  local available, now, granted = shape.counter(key), core.now(), core.key(2)
  local expired = core.typed(redis.pcall('zrangebyscore', granted, '-inf', now, 'limit', '0', MOST_REAPED))
    or shape.expect(granted, 'zset')
  if #expired > 0 then
    available = call('incrby', key, call('zrem', granted, unpack(expired)))
    counter.offer(key, channel, available)
  end
  return now, available
end

-- The earliest deadline among the ids, or nil unless all of them are live.
local function earliest(list, now)
  local first = math.huge
  for _, score in ipairs(call('zmscore', core.key(2), unpack(list))) do
    first = math.min(first, tonumber(score) or 0)
  end
  return first > now and first or nil
end

-- `option` is ZADD's: 'gt' only adds or raises, 'xx' only changes.
local function set_deadlines(list, ms, option)
  for _, id in ipairs(list) do
    call('zadd', core.key(2), option, ms, id)
  end
  return 0
end

-- An operation that moves the deadlines of live permits; with `raise_only`, never to earlier.
-- Arguments: ids, lease, tombstone, channel. Reply: 0, or ABSENT.
local function moving(raise_only)
  return { 2, 4, function(key, ids, lease, tombstone, channel)
    local list, now = split(ids), reap(key, channel)
    local old, new = earliest(list, now), deadline(now, lease)
    if not old or core.stale(tombstone) then
      return old and core.STALE or core.ABSENT
    elseif new < old and not raise_only then
      -- Waiters sleep until the deadline that they were told.
      counter.offer(key, channel, 1)
    end
    return set_deadlines(list, new, raise_only and 'gt' or 'xx')
  end }
end

return {
  -- Arguments: ids, lease, tombstone, channel. Reply: the permits left, or BUSY.
  acquire = { 2, 4, function(key, ids, lease, tombstone, channel)
    if core.stale(tombstone) then
      return core.STALE
    end
    local list, granted, now, available = split(ids), core.key(2), reap(key, channel)
    if call('zscore', granted, list[1]) then
      return set_deadlines(list, deadline(now, lease), 'gt')
    elseif (available or 0) < #list then
      local first = tonumber(call('zrange', granted, '0', '0', 'withscores')[2]) or NEVER
      return { core.BUSY, first < NEVER and math.max(first - now, 0) or -1, 0 }
    end
    set_deadlines(list, deadline(now, lease), 'gt')
    local ttl = call('pttl', key)
    if ttl > 0 then
      call('pexpire', granted, ttl)
    end
    return call('decrby', key, #list)
  end },

  renew = moving(true),
  expire_in = moving(false),

  -- Arguments: ids, channel. Reply: the number of listeners, or ABSENT unless all were live.
  release = { 2, 2, function(key, ids, channel)
    local list = split(ids)
    reap(key, channel)
    local removed = call('zrem', core.key(2), unpack(list))
    local heard = removed > 0 and counter.offer(key, channel, call('incrby', key, removed))
    return removed == #list and heard or core.ABSENT
  end },

  -- Arguments: ids. Reply: 1, or ABSENT unless all are live.
  count = { 2, 1, function(_, ids)
    return earliest(split(ids), core.now()) and 1 or core.ABSENT
  end },

  -- Arguments: id, channel. Reply: the ms left, -1 for never, or ABSENT.
  remaining = { 2, 2, function(key, id, channel)
    local now = reap(key, channel)
    local ms = earliest({ id }, now)
    return ms and (ms == NEVER and '-1' or ms - now) or core.ABSENT
  end },

  -- Arguments: channel. Reply: {LIST, available, granted, total}.
  numbers = { 2, 1, function(key, channel)
    local _, available = reap(key, channel)
    local granted = call('zcard', core.key(2))
    return { core.LIST, tostring(available or 0), tostring(granted), tostring(available and available + granted or 0) }
  end },

  -- The rest have a receipt (see counter.once).

  -- Arguments: id, channel. Reply: 1, or 0 unless it was live.
  release_id = once(2, 2, function(key, id, channel)
    reap(key, channel)
    return call('zrem', core.key(2), id) == 1 and counter.add(key, 1, channel) and 1 or 0
  end),

  -- Arguments: the total, channel. Reply: 0.
  set = once(2, 2, function(key, total, channel)
    local _, available = reap(key, channel)
    local wanted = total - call('zcard', core.key(2))
    if wanted ~= available then
      call('set', key, string.format('%d', wanted), 'keepttl')
      counter.offer(key, channel, tonumber(total))
    end
    return 0
  end),

  -- Reply: 1, or 0 if absent.
  delete = once(2, 0, function(key)
    shape.counter(key)
    shape.expect(core.key(2), 'zset')
    return math.min(call('del', key, core.key(2)), 1)
  end),
}
