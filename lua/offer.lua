-- Tells a semaphore's waiters of `permits`, and returns the listeners. Java wakes that many, and its
-- listener throws on a negative number.
return function(key, channel, permits)
  return permits > 0 and use('announce')(key, channel, permits == 1 and '1' or string.format('%d', permits)) or 0
end
