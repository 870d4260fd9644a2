-- Says what kind of lock a name is, and who has it or waits for it. It changes nothing.
local core, shape = use('core'), use('shape')

local LAST_WAITER_SHOWN = '99'

-- A number is known to be a timestamp lock only by the record that a Rust holder keeps beside it.
local function timestamp(key, record)
  local value, held = call('get', key), try('hmget', record, 'owner', 'value', 'count')
  if held[2] ~= value then
    shape.foreign(key)
  end
  local left = tonumber(value) - use('now')
  return left < 0 and core.ABSENT
    or { core.LIST, 'timestamp', '', '0', '0', string.format('%.0f', left), held[1], held[3] }
end

return {
  -- Keys: lock. Arguments: fair queue, fencing token, timestamp record. The user may have no right to
  -- those three, and then they count as absent.
  -- Reply: {LIST, mode, token or '', queue length, n, n waiters, TTL, field, count, ...}, or ABSENT.
  status = { 1, 3, function(key, queue, token, record)
    if call('type', key).ok == 'string' and try('exists', record) == 1 then
      return timestamp(key, record)
    end
    local mode, queued = shape.lock(key), tonumber(try('llen', queue)) or 0
    if not mode and queued == 0 then
      return core.ABSENT
    end
    local waiters = queued > 0 and call('lrange', queue, '0', LAST_WAITER_SHOWN) or {}
    local latest = try('get', token)
    local reply = { core.LIST, mode or 'plain', tonumber(latest) and latest or '', queued, #waiters }
    for _, waiter in ipairs(waiters) do
      reply[#reply + 1] = waiter
    end
    local holders = mode and use('query').describe(key) or {}
    for i = 2, #holders do
      reply[#reply + 1] = holders[i]
    end
    return reply
  end },
}
