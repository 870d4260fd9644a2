-- Takes and gives back the permits of a semaphore: a string that holds how many are available.
-- See once.lua for the receipt's key and arguments, which the headers leave out.
local once = use('once')

return {
  -- Keys: semaphore. Arguments: permits. Reply: the permits left, or BUSY.
  acquire = { 2, 3, once, function(key, permits)
    if (use('number')(key) or 0) < permits + 0 then
      return { use('core').BUSY, -1, 0 }
    end
    return call('decrby', key, permits)
  end },

  -- Keys: semaphore. Arguments: permits of either sign, channel. Reply: the number of listeners.
  release = { 2, 4, once, use('add') },
}
