-- The count-down latch: a string KEYS[k] that holds the count, and is absent at zero. On its channel,
-- `1` makes a Java client's callers wait and `0` lets them go. Each change has a receipt, KEYS[k + 1],
-- and starts with its serial: see `once`.
local latch = {}

local function open(k, channel)
  redis.call('del', KEYS[k])
  publish(channel, '0')
  return 1
end

-- Reply: 0 if it is open, or BUSY.
function latch.pass(k)
  return (read_number(k) or 0) > 0 and { BUSY, -1, 0 } or 0
end

-- Reply: 1, or 0 if it is counting already.
latch.try_set = once(1, function(k, count, channel)
  if read_number(k) then
    return 0
  elseif count ~= '0' then
    redis.call('set', KEYS[k], count)
    publish(channel, '1')
  end
  return 1
end)

-- Reply: 1 if this opened it, else 0.
latch.count_down = once(1, function(k, channel)
  local count = read_number(k)
  if count and count <= 1 then
    return open(k, channel)
  elseif count then
    redis.call('decr', KEYS[k])
  end
  return 0
end)

-- Reply: 1, or 0 if it is absent.
latch.delete = once(1, function(k, channel)
  return read_number(k) and open(k, channel) or 0
end)

return run({ latch = latch })
