-- Makes an operation that applies at most once, however often it is sent.
--
-- A request to a semaphore or latch has no owner to recognise a replay by, so it leaves a receipt,
-- `<serial> <reply>`. A client lends a receipt key to one request at a time, and its serials only rise.
--
-- `apply` gets the first key, three arguments and the serial that the receipt had. Its reply is
-- recorded unless it is a table. Beside its own, the operation has these:
-- Keys: ..., receipt. Arguments: serial, tombstone, ...

local RECEIPT_MS = '120000' -- twice as long as a client retries

return function(keys, arguments, apply)
  return { keys + 1, arguments + 2, function(key, serial, tombstone, first, second, third)
    local receipt = KEYS[batch.first_key + keys]
    local seen, reply = string.match(call('get', receipt) or '0 ', '^(%d+) (.*)$')
    if seen == serial then
      call('pexpire', receipt, RECEIPT_MS)
      return reply
    elseif seen + 0 > serial + 0 then
      return use('core').ABSENT
    elseif try('get', tombstone) and use('core').stale(tombstone) then
      return use('core').STALE
    end
    reply = apply(key, first, second, third, seen)
    if type(reply) ~= 'table' then
      local text = reply == 0 and '0' or type(reply) == 'number' and string.format('%d', reply) or reply
      call('set', receipt, serial .. ' ' .. text, 'px', RECEIPT_MS)
    end
    return reply
  end }
end
