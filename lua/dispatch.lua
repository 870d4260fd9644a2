-- Runs a batch of operations, each under pcall, so that one bad key fails only itself.
--
-- KEYS   the keys of every operation, in order
-- ARGV   the batch's number, the pub/sub mode, then each operation's name and arguments
-- Reply  the batch's number, then one reply per operation (see core.lua)
--
-- Two words may come before an operation, in this order, each with one argument:
--   fence <key>     from now on, refuse this client's older batches on this name
--   courtesy <n>    skip the operation if more than n listeners heard this batch release its key
--
-- The plain lock's usual acquire and release are most of the work, so they need only take.lua,
-- publish.lua and unheard.lua. Everything else goes through modules.lua.
local function part(name) -- luacheck: ignore name
  -- script.rs puts the modules here
end

local KEYS, ARGV, pcall, try = KEYS, ARGV, pcall, redis.pcall
local replies = { ARGV[1] + 0, 0 }
local k, a, n, last = 1, 3, 1, #ARGV
local take, publish, batch

while a <= last do
  local word, key, ok, reply, yields = ARGV[a], KEYS[k], true
  if word == 'fence' then
    batch = batch or part('modules')
    batch.use('core').fence(ARGV[a + 1])
    a = a + 2
    word = ARGV[a]
  end
  if word == 'courtesy' then
    yields = batch and batch.heard and (batch.heard[key] or 0) > ARGV[a + 1] + 0
    a = a + 2
    word = ARGV[a]
  end
  if word == 'lock.acquire' and not yields and try('exists', key, ARGV[a + 3]) == 0 then
    take = take or part('take')
    ok, reply = pcall(take, key, ARGV[a + 1], ARGV[a + 2])
    k, a = k + 1, a + 4
  elseif (word == 'lock.release' or word == 'lock.hush')
    and (ARGV[2] == 'single' or ARGV[a + 3] ~= 'courtesy' or ARGV[a + 2] == '') -- else see lock.lua
    and try('hdel', key, ARGV[a + 1]) == 1 then
    if word == 'lock.hush' and part('unheard')(ARGV[a + 2]) then
      reply = -10 -- core.WITHHELD
    else
      publish = publish or part('publish')
      reply = ARGV[a + 2] ~= '' and publish(ARGV[a + 2], '0') or 0
    end
    if reply > 0 then
      batch = batch or part('modules')
      batch.use('hear')(key, reply)
    end
    k, a = k + 1, a + 3
  else
    batch = batch or part('modules')
    local operation = batch[word]
    if not operation then
      local module, name = word:match('^(%l+)%.(.*)')
      operation = batch.use(module)[name] or batch.use(module .. '_rest')[name]
      batch[word] = operation
    end
    if yields then
      reply = { batch.use('core').YIELDED }
    else
      batch.operation, batch.first_key = operation, k
      ok, reply = pcall(operation[3], key, ARGV[a + 1], ARGV[a + 2], ARGV[a + 3], ARGV[a + 4],
        ARGV[a + 5], ARGV[a + 6], ARGV[a + 7])
    end
    k, a = k + operation[1], a + operation[2] + 1
  end
  if not ok and (type(reply) ~= 'table' or not reply[1]) then
    batch = batch or part('modules')
    reply = { batch.use('core').FAILED, type(reply) == 'table' and reply.err or reply }
  end
  n = n + 1
  replies[n] = reply
end
if batch and batch.finish then
  batch.finish()
end
return replies
