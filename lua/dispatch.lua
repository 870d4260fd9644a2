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
-- A module returns its operations by name, each as {number of keys, number of arguments,
-- function(first key, arguments...)}. Redis builds a script's functions anew for each call, at a
-- cost above that of a lock's commands, so a module runs only when it is first used. For that reason
-- a kind may keep all but its acquire and release in a second module, `<kind>_rest`.
--
-- Modules see the next four names. One with operations is loaded outside pcall, so it must run no
-- command as it loads.
local call, try = redis.call, redis.pcall -- luacheck: ignore call
-- What is known in this call: modules and operations by name, and
--   first_key   where in KEYS the running operation's keys start
--   heard       key -> how many listeners its last announcement reached, if any did
--   finish      a function to call after the last operation
local batch = { first_key = 1, heard = false, finish = false }
local use

local function load(name) -- luacheck: ignore name
  -- script.rs puts the modules here
end

function use(name)
  local module = batch[name]
  if not module then
    module = load(name)
    batch[name] = module
  end
  return module
end

local KEYS, ARGV, pcall = KEYS, ARGV, pcall
local replies = { ARGV[1] + 0, 0 }
local k, a, n, last = 1, 3, 1, #ARGV
local take, announce

while a <= last do
  local word, key, ok, reply, yields = ARGV[a], KEYS[k], true
  if word == 'fence' then
    use('core').fence(ARGV[a + 1])
    a = a + 2
    word = ARGV[a]
  end
  if word == 'courtesy' then
    yields = batch.heard and (batch.heard[key] or 0) > ARGV[a + 1] + 0
    a = a + 2
    word = ARGV[a]
  end
  -- The plain lock's usual acquire and release are most of the work, so they skip the look-up.
  if word == 'lock.acquire' and not yields and try('exists', key, ARGV[a + 3]) == 0 then
    take = take or load('take')
    ok, reply = pcall(take, key, ARGV[a + 1], ARGV[a + 2])
    k, a = k + 1, a + 4
  elseif word == 'lock.release'
    and (ARGV[2] == 'single' or ARGV[a + 3] ~= 'courtesy' or ARGV[a + 2] == '') -- else see lock.lua
    and try('hdel', key, ARGV[a + 1]) == 1 then
    announce = announce or load('announce')
    reply = ARGV[a + 2] ~= '' and announce(key, ARGV[a + 2], '0') or 0
    k, a = k + 1, a + 3
  else
    local operation = batch[word]
    if not operation then
      local module, name = word:match('^(%l+)%.(.*)')
      operation = use(module)[name] or use(module .. '_rest')[name]
      batch[word] = operation
    end
    if yields then
      reply = { use('core').YIELDED }
    else
      batch.first_key = k
      ok, reply = pcall(operation[3], key, ARGV[a + 1], ARGV[a + 2], ARGV[a + 3], ARGV[a + 4],
        ARGV[a + 5], ARGV[a + 6], ARGV[a + 7])
    end
    k, a = k + operation[1], a + operation[2] + 1
  end
  if not ok and (type(reply) ~= 'table' or not reply[1]) then
    reply = { use('core').FAILED, type(reply) == 'table' and reply.err or reply }
  end
  n = n + 1
  replies[n] = reply
end
if batch.finish then
  batch.finish()
end
return replies
