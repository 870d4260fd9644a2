-- The semaphore: a string that holds the available permits. See counter.once for the receipt's key
-- and arguments, which the headers leave out.
local use = ...
local core, shape, counter = use('core'), use('shape'), use('counter')
local call, once = redis.call, counter.once

return {
  -- Keys: semaphore. Arguments: permits. Reply: the permits left, or BUSY.
  acquire = once(1, 1, function(key, permits)
    if (shape.counter(key) or 0) < tonumber(permits) then
      return { core.BUSY, -1, 0 }
    end
    return call('decrby', key, permits)
  end),

  -- Keys: semaphore. Arguments: permits, the acquire's serial, channel. Reply: the number of listeners.
  -- Gives back what an unanswered acquire took, if it did.
  withdraw = once(1, 3, function(key, permits, acquire, channel)
    return counter.receipt(core.key(2)) == tonumber(acquire) and counter.add(key, permits, channel) or 0
  end),

  -- Keys: semaphore. Arguments: permits of either sign, channel. Reply: the number of listeners.
  release = once(1, 2, counter.add),

  -- Keys: semaphore. Arguments: permits, channel. Reply: 1, or 0 if absent.
  release_if_exists = once(1, 2, function(key, permits, channel)
    return shape.counter(key) and counter.add(key, permits, channel) and 1 or 0
  end),

  -- Keys: semaphore. Arguments: permits, channel. Reply: 1, or 0 if present.
  try_set = once(1, 2, function(key, permits, channel)
    if shape.counter(key) then
      return 0
    end
    call('set', key, permits)
    return counter.offer(key, channel, tonumber(permits)) and 1
  end),

  -- Keys: semaphore. Reply: the permits that it had.
  drain = once(1, 0, function(key)
    local _, text = shape.counter(key)
    if text then
      call('set', key, '0', 'keepttl')
    end
    return text or 0
  end),

  -- Keys: semaphore. Reply: 1, or 0 if absent.
  delete = once(1, 0, function(key)
    return shape.counter(key) and call('del', key) or 0
  end),
}
