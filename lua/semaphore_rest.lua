-- The semaphore's other operations. See once.lua for the receipt's key and arguments, which the
-- headers leave out.
local number, once = use('number'), use('once')

return {
  -- Keys: semaphore. Arguments: permits, the acquire's serial, channel. Reply: the number of listeners.
  -- Gives back what an unanswered acquire took, if it did.
  withdraw = { 2, 5, once, function(key, permits, acquire, channel, receipted)
    return receipted == acquire and use('add')(key, permits, channel) or 0
  end },

  -- Keys: semaphore. Arguments: permits, channel. Reply: 1, or 0 if absent.
  release_if_exists = { 2, 4, once, function(key, permits, channel)
    return number(key) and use('add')(key, permits, channel) and 1 or 0
  end },

  -- Keys: semaphore. Arguments: permits, channel. Reply: 1, or 0 if present.
  try_set = { 2, 4, once, function(key, permits, channel)
    if number(key) then
      return 0
    end
    call('set', key, permits)
    return use('offer')(key, channel, tonumber(permits)) and 1
  end },

  -- Keys: semaphore. Reply: the permits that it had.
  drain = { 2, 2, once, function(key)
    local _, text = number(key)
    if text then
      call('set', key, '0', 'keepttl')
    end
    return text or 0
  end },

  -- Keys: semaphore. Reply: 1, or 0 if absent.
  delete = { 2, 2, once, function(key)
    return number(key) and call('del', key) or 0
  end },
}
