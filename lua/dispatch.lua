-- Runs a batch of operations, each under pcall, so that one bad key fails only itself.
--
-- KEYS   the keys of every operation, in order
-- ARGV   the batch's number, the pub/sub mode, then each operation's name and arguments
-- Reply  the batch's number, then one reply per operation (see core.lua)
--
-- Two words may come before an operation, each with one argument:
--   fence <key>     from now on, refuse this client's older batches on this name
--   courtesy <n>    skip the operation if more than n listeners heard this batch release its key
--
-- A module is a function, run on first use, that returns its operations by name, each as
-- {number of keys, number of arguments, function(first key, arguments...)}.
local modules = ...
local KEYS, ARGV, pcall = KEYS, ARGV, pcall

local loaded = {}
local function use(name)
  local module = loaded[name]
  if not module then
    module = modules[name](use)
    loaded[name] = module
  end
  return module
end

local core = use('core')
local operations, replies = {}, { core.batch }
local k, a, n, last = 1, 3, 1, #ARGV
local allowed

-- The running operation's second, third, ... key.
function core.key(index)
  return KEYS[k + index - 1]
end

while a <= last do
  local word = ARGV[a]
  if word == 'fence' then
    core.fence(ARGV[a + 1])
    a = a + 2
  elseif word == 'courtesy' then
    allowed = tonumber(ARGV[a + 1])
    a = a + 2
  else
    local operation = operations[word]
    if not operation then
      local dot = string.find(word, '.', 1, true)
      operation = use(string.sub(word, 1, dot - 1))[string.sub(word, dot + 1)]
      operations[word] = operation
    end
    local key, ok, reply = KEYS[k], true
    if allowed and (core.heard[key] or 0) > allowed then
      reply = { core.YIELDED, core.heard[key] }
    else
      ok, reply = pcall(operation[3], key, ARGV[a + 1], ARGV[a + 2], ARGV[a + 3], ARGV[a + 4],
        ARGV[a + 5], ARGV[a + 6], ARGV[a + 7])
    end
    if not ok and (type(reply) ~= 'table' or not reply[1]) then
      reply = { core.FAILED, type(reply) == 'table' and reply.err or reply }
    end
    n = n + 1
    replies[n] = reply
    k, a, allowed = k + operation[1], a + operation[2] + 1, nil
  end
end
return replies
