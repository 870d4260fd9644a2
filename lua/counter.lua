-- The available permits of either semaphore: a number in a string.

-- Tells waiters of `permits`. Java wakes that many, and its listener throws on a negative number.
local function offer(key, channel, permits)
  return permits > 0 and use('announce')(key, channel, string.format('%d', permits)) or 0
end

return {
  offer = offer,

  -- Adds to the permits, keeping the TTL, and announces the new number. Returns the listeners.
  add = function(key, permits, channel)
    local sum = (use('number')(key) or 0) + permits
    if sum > 2147483647 or sum < -2147483648 then
      error({ use('core').INVALID, 'the number of permits would not fit in 32 bits' })
    end
    return offer(key, channel, call('incrby', key, permits))
  end,
}
