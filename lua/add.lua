-- Adds to a semaphore's permits, keeping the TTL, and announces the new number. Returns the listeners.
return function(key, permits, channel)
  local sum = (use('number')(key) or 0) + permits
  if sum > 2147483647 or sum < -2147483648 then
    error({ use('core').INVALID, 'the number of permits would not fit in 32 bits' })
  end
  return use('offer')(key, channel, call('incrby', key, permits))
end
