-- The permit-expirable semaphore's other operations. permits.lua has the keys and `ids`.
local core, once, permits = use('core'), use('once'), use('permits')
local reap, split = permits.reap, permits.split

-- The ms until the first of the permits ends, or nil unless all of them are live.
local function time_left(granted, list)
  local first = math.huge
  for _, score in ipairs(call('zmscore', granted, unpack(list))) do
    first = math.min(first, tonumber(score) or 0)
  end
  return first > use('now') and (first == permits.NEVER and math.huge or first - use('now')) or nil
end

-- An operation that moves the deadlines of live permits; with `raise_only`, never to earlier.
-- Arguments: ids, lease or -1 for never, tombstone, channel. Reply: 0, or ABSENT.
local function moving(raise_only)
  return { 2, 4, function(key, ids, lease, tombstone, channel)
    local list, _, granted = split(ids), reap(key, channel)
    local left = time_left(granted, list)
    if not left or core.stale(tombstone) then
      return left and core.STALE or core.ABSENT
    elseif not raise_only and lease ~= '-1' and tonumber(lease) < left then
      -- Waiters sleep until the deadline that they were told.
      use('offer')(key, channel, 1)
    end
    core.despite_oom('zrem', granted)
    return permits.set_lease(granted, list, lease, raise_only and 'gt' or 'xx')
  end }
end

return {
  time_left = time_left,

  renew = moving(true),
  expire_in = moving(false),

  -- Arguments: ids. Reply: 1, or ABSENT unless all are live.
  count = { 2, 1, function(_, ids)
    return time_left(core.key(2), split(ids)) and 1 or core.ABSENT
  end },

  -- Arguments: id, channel. Reply: the ms left, -1 for never, or ABSENT.
  remaining = { 2, 2, function(key, id, channel)
    reap(key, channel)
    local left = time_left(core.key(2), { id })
    return left == math.huge and '-1' or left or core.ABSENT
  end },

  -- Arguments: channel. Reply: {LIST, available, granted, total}.
  numbers = { 2, 1, function(key, channel)
    local available = reap(key, channel)
    local granted = call('zcard', core.key(2))
    return { core.LIST, tostring(available or 0), tostring(granted), tostring(available and available + granted or 0) }
  end },

  -- The rest have a receipt (see once.lua).

  -- Arguments: id, channel. Reply: 1, or 0 unless it was live.
  release_id = { 3, 4, once, function(key, id, channel)
    reap(key, channel)
    return call('zrem', core.key(2), id) == 1 and use('add')(key, 1, channel) and 1 or 0
  end },

  -- Arguments: the total, channel. Reply: 0.
  set = { 3, 4, once, function(key, total, channel)
    local available = reap(key, channel)
    local wanted = total - call('zcard', core.key(2))
    if wanted ~= available then
      call('set', key, string.format('%d', wanted), 'keepttl')
      use('offer')(key, channel, tonumber(total))
    end
    return 0
  end },

  -- Reply: 1, or 0 if absent.
  delete = { 3, 2, once, function(key)
    use('number')(key)
    use('shape').expect(core.key(2), 'zset')
    return math.min(call('del', key, core.key(2)), 1)
  end },
}
