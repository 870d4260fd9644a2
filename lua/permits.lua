-- Takes and gives back the permits of a permit-expirable semaphore: a counter of available permits,
-- and a sorted set of granted ones, id -> deadline in Unix ms. These are every operation's first two
-- keys. `ids` is one or more 16-byte ids, joined.

local NEVER = 922337203685477
local MOST_REAPED = '1000' -- at once, to keep the call short
-- The counter that was last left with no expired permit. The clock stands still during a call.
local reaped

local function split(ids)
  local list = { ids }
  for i = 1, #ids > 16 and #ids / 16 or 0 do
    list[i] = string.sub(ids, i * 16 - 15, i * 16)
  end
  return list
end

-- Checks both keys and takes back expired permits. Returns the available permits and the set's key.
local function reap(key, channel)
  local available, granted = use('number')(key), KEYS[batch.first_key + 1]
  if reaped ~= key then
    local now = string.format('%.0f', use('now'))
    local expired = try('zrangebyscore', granted, '-inf', now, 'limit', '0', MOST_REAPED)
    if expired.err then
      use('core').typed(expired)
      use('shape').expect(granted, 'zset')
    elseif #expired > 0 then
      available = call('incrby', key, call('zrem', granted, unpack(expired)))
      use('offer')(key, channel, available)
    else
      reaped = key
    end
  end
  return available, granted
end

-- Gives permits `lease` from now; -1 never ends. `option` is ZADD's: 'gt' only adds or raises, 'xx'
-- only changes. Returns how many were new.
local function set_lease(granted, list, lease, option)
  local deadline, added = string.format('%.0f', lease == '-1' and NEVER or use('now') + lease), 0
  for i = 1, #list do
    added = added + call('zadd', granted, option, deadline, list[i])
  end
  return added
end

return {
  NEVER = NEVER,
  split = split,
  reap = reap,
  set_lease = set_lease,

  -- Arguments: ids, lease, tombstone, channel. Reply: the permits left, or BUSY. A replay adds none.
  acquire = { 2, 4, function(key, ids, lease, tombstone, channel)
    if try('get', tombstone) and use('core').stale(tombstone) then
      return use('core').STALE
    end
    local list, available, granted = split(ids), reap(key, channel)
    if (available or 0) < #list and not call('zscore', granted, list[1]) then
      local first = tonumber(call('zrange', granted, '0', '0', 'withscores')[2]) or NEVER
      return { use('core').BUSY, first < NEVER and math.max(first - use('now'), 0) or -1, 0 }
    end
    local added = set_lease(granted, list, lease, 'gt')
    if added == 0 then
      return 0
    end
    local ttl = call('pttl', key)
    if ttl > 0 then
      call('pexpire', granted, ttl)
    end
    return call('decrby', key, added == 1 and '1' or added)
  end },

  -- Arguments: ids, channel. Reply: the number of listeners, or ABSENT unless all were live.
  release = { 2, 2, function(key, ids, channel)
    local list, _, granted = split(ids), reap(key, channel)
    local removed = call('zrem', granted, unpack(list))
    local available = removed > 0 and call('incrby', key, removed == 1 and '1' or removed)
    local heard = available and use('offer')(key, channel, available)
    return removed == #list and heard or use('core').ABSENT
  end },
}
