-- Looks at a lock hash of any kind or at a counter, and breaks a lock, whoever holds it.
local core, shape = use('core'), use('shape')
local query = {}

-- {LIST, TTL, field, count, ...} for a lock, or ABSENT.
function query.describe(key)
  if not shape.lock(key, true) then
    return core.ABSENT
  end
  local reply, fields = { core.LIST, string.format('%.0f', call('pttl', key)) }, call('hgetall', key)
  for i = 1, #fields, 2 do
    if fields[i] ~= 'mode' then
      reply[#reply + 1] = fields[i]
      reply[#reply + 1] = fields[i + 1]
    end
  end
  return reply
end

-- Deletes a lock, and replies with what describe gave before.
function query.remove(key, tombstone)
  if core.stale(tombstone) then
    return core.STALE
  end
  local reply = query.describe(key)
  if reply ~= core.ABSENT then
    call('del', key)
  end
  return reply
end

-- Keys: lock. Reply: as describe.
query.holders = { 1, 0, query.describe }

-- Keys: lock. Arguments: field. Reply: its count, or ABSENT.
query.count = { 1, 1, function(key, field)
  return tonumber(core.typed(try('hget', key, field))) or core.ABSENT
end }

-- Keys: lock. Arguments: tombstone, channel or ''. Reply: as describe.
query.force = { 1, 2, function(key, tombstone, channel)
  local reply = query.remove(key, tombstone)
  if type(reply) == 'table' and channel ~= '' then
    core.announce(key, channel, '0')
  end
  return reply
end }

-- Keys: a counter or a token. Reply: its value, 0 if absent.
query.number = { 1, 0, function(key)
  local _, text = use('number')(key)
  return text or 0
end }

-- Keys: any. Reply: 0. It carries a fence, and nothing else.
query.nothing = { 1, 0, function()
  return 0
end }

return query
