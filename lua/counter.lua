-- What semaphores and latches share: a number in a string, changed at most once per request.
--
-- These requests have no owner to recognise a replay by, so each leaves a receipt, `<serial> <reply>`.
-- A client lends a receipt key to one request at a time, and its serials only rise.
local use = ...
local core, shape = use('core'), use('shape')
local call = redis.call
local counter = {}

local RECEIPT_MS = '120000' -- twice as long as a client retries

-- The serial and reply in a receipt.
function counter.receipt(receipt)
  local serial, reply = string.match(call('get', receipt) or '0 ', '^(%d+) (.*)$')
  return tonumber(serial), reply
end

-- Makes an operation of `apply`, which gets the first key and the remaining arguments. Its reply is
-- recorded unless it is a table. Before its own, the operation has these:
-- Keys: ..., receipt. Arguments: serial, tombstone.
function counter.once(keys, arguments, apply)
  return { keys + 1, arguments + 2, function(key, serial, tombstone, ...)
    local receipt = core.key(keys + 1)
    local seen, reply = counter.receipt(receipt)
    if seen == tonumber(serial) then
      call('pexpire', receipt, RECEIPT_MS)
      return reply
    elseif seen > tonumber(serial) then
      return core.ABSENT
    elseif core.stale(tombstone) then
      return core.STALE
    end
    reply = apply(key, ...)
    if type(reply) ~= 'table' then
      reply = type(reply) == 'number' and string.format('%d', reply) or reply
      call('set', receipt, serial .. ' ' .. reply, 'px', RECEIPT_MS)
    end
    return reply
  end }
end

-- Refuses a number of permits that Java could not read.
function counter.check(permits)
  if permits > 2147483647 or permits < -2147483648 then
    error({ core.INVALID, 'the number of permits would not fit in 32 bits' })
  end
end

-- Tells waiters of `permits`. Java wakes that many, and its listener throws on a negative number.
function counter.offer(key, channel, permits)
  return permits > 0 and core.announce(key, channel, string.format('%d', permits)) or 0
end

-- Adds to the permits, keeping the TTL, and announces the new number. Returns the listeners.
function counter.add(key, permits, channel)
  counter.check((shape.counter(key) or 0) + permits)
  return counter.offer(key, channel, call('incrby', key, permits))
end

-- Keys: counter. Reply: its value, 0 if absent.
counter.get = { 1, 0, function(key)
  local _, text = shape.counter(key)
  return text or 0
end }

return counter
