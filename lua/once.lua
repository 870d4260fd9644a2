-- The function of an operation that applies at most once, however often it is sent:
-- {number of keys, number of arguments, once, apply}.
--
-- A request to a semaphore or latch has no owner to recognise a replay by, so it leaves a receipt,
-- `<serial> <reply>`. A client lends a receipt key to one request at a time, and its serials only rise.
--
-- Keys: ..., receipt. Arguments: serial, tombstone, and up to three more.
-- `apply` gets the first key, those three and the serial that the receipt had. Its reply is recorded
-- unless it is a table.
return function(key, serial, tombstone, first, second, third)
  local operation, receipt_ms = batch.operation, '120000' -- twice as long as a client retries
  local receipt = KEYS[batch.first_key + operation[1] - 1]
  local seen, reply = string.match(call('get', receipt) or '0 ', '^(%d+) (.*)$')
  if seen == serial then
    call('pexpire', receipt, receipt_ms)
    return reply
  elseif seen + 0 > serial + 0 then
    return use('core').ABSENT
  elseif try('get', tombstone) and use('core').stale(tombstone) then
    return use('core').STALE
  end
  reply = operation[4](key, first, second, third, seen)
  if reply == 0 or type(reply) ~= 'table' then
    local text = reply == 0 and '0' or type(reply) == 'number' and string.format('%.0f', reply) or reply
    call('set', receipt, serial .. ' ' .. text, 'px', receipt_ms)
  end
  return reply
end
