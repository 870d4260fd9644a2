-- Tells Redisson's keys from other data, which no operation may wait on or change.
local core = use('core')
local find = string.find

local shape = {}

-- Refuses the operation because of what `key` holds.
function shape.foreign(key, what)
  error({ core.FOREIGN, what or 'a ' .. call('type', key).ok })
end

-- Whether an owner belongs to this library, whose client ids are version 8 UUIDs.
function shape.is_rust(owner)
  return string.sub(owner, 15, 15) == '8'
end

local function is_hold(field, count, suffix)
  local _, stop = find(field, '^%x+%-%x+%-%x+%-%x+%-%x+:%-?%d+')
  local rest = stop and string.sub(field, stop + 1)
  return string.sub(field, 37, 37) == ':' and (rest == '' or rest == suffix) and find(count, '^%d+$')
end

-- Returns a lock's mode ('read', 'write' or 'plain') and one of its holders, or nil if the key is
-- absent. Unless `thorough`, a read-write hash is judged by a sample of its fields.
function shape.lock(key, thorough)
  local size = core.typed(try('hlen', key)) or shape.foreign(key)
  if size == 0 then
    return nil
  end
  local mode = size > 1 and call('hget', key, 'mode')
  local shared, holder = mode == 'read' or mode == 'write', nil
  if shared or size == 1 then
    local fields = (thorough or size <= 3) and call('hgetall', key)
      or call('hrandfield', key, '3', 'withvalues')
    for i = 1, #fields, 2 do
      if is_hold(fields[i], fields[i + 1], shared and ':write') then
        holder = fields[i]
      elseif fields[i] ~= 'mode' then
        holder = nil
        break
      end
    end
  end
  if not holder then
    shape.foreign(key, 'a hash that is not a lock')
  end
  return shared and mode or 'plain', holder
end

-- The refusal for a lock that `holder` has.
function shape.busy(key, holder)
  return { core.BUSY, call('pttl', key), shape.is_rust(holder) and 1 or 0 }
end

-- Refuses the operation unless a derived key is absent or of the type that Redisson gives it.
function shape.expect(key, wanted)
  local found = call('type', key).ok
  if found ~= wanted and found ~= 'none' then
    shape.foreign(key, 'a ' .. found .. ' in one of its companion keys')
  end
end

return shape
