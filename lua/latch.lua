-- The count-down latch: a string that holds the count, absent at zero. `1` on the channel closes a
-- Java client's gate and `0` opens it. See once.lua for the receipt's key and arguments, which
-- the headers leave out.
local announce, number, once = use('announce'), use('number'), use('once')

local function open(key, channel)
  call('del', key)
  return announce(key, channel, '0') and 1
end

return {
  -- Keys: latch. Reply: 0 if it is open, or BUSY.
  pass = { 1, 0, function(key)
    return (number(key) or 0) > 0 and { use('core').BUSY, -1, 0 } or 0
  end },

  -- Keys: latch. Arguments: count, channel. Reply: 1, or 0 if it is counting already.
  try_set = { 2, 4, once, function(key, count, channel)
    if number(key) then
      return 0
    elseif count ~= '0' then
      call('set', key, count)
      announce(key, channel, '1')
    end
    return 1
  end },

  -- Keys: latch. Arguments: channel. Reply: 1 if this opened it, else 0.
  count_down = { 2, 3, once, function(key, channel)
    local count = number(key)
    if count and count <= 1 then
      return open(key, channel)
    end
    return count and call('decr', key) and 0 or 0
  end },

  -- Keys: latch. Arguments: channel. Reply: 1, or 0 if absent.
  delete = { 2, 3, once, function(key, channel)
    return number(key) and open(key, channel) or 0
  end },
}
