-- Stands in front of every script: the replies, a few helpers, and `run`, which runs a batch.
--
-- An operation is a function of `k`, the place of its first key in KEYS, and of its arguments. If it
-- succeeds, it replies with a number that is not negative, or with any integer as a string. Its other
-- replies are these. It may also raise one of them with error().
local ABSENT = -1 -- the caller has no hold, or there is nothing to act on
local STALE = -2 -- not run, because a newer batch of this client has left a tombstone
local MOVING = -3 -- not run, because the slot is being migrated and a key is out of reach
local BUSY = -4 -- {BUSY, ms until it is worth asking again or -1, free permits}
local CHANGED = -5 -- a step of an operation in parts found that the earlier steps are out of date
local FOREIGN = -6 -- {FOREIGN, the other data that the key holds}
local FAILED = -7 -- {FAILED, Redis's error}
local INVALID = -8 -- {INVALID, why}
local LIST = -9 -- {LIST, strings...}

-- 'single' outside a cluster, else the pub/sub commands in use: 'classic', 'sharded' or 'both'.
local pubsub = ARGV[2]

-- Publishes `message`, and returns how many clients heard it. Without a message it only counts them.
-- It never fails: the user may have no channel rights, and the server no SPUBLISH.
local function publish(channel, message)
  local heard = 0
  if pubsub ~= 'sharded' then
    heard = tonumber(message and redis.pcall('publish', channel, message)
      or redis.pcall('pubsub', 'numsub', channel)[2]) or 0
  end
  if pubsub == 'sharded' or pubsub == 'both' then
    heard = heard + (tonumber(message and redis.pcall('spublish', channel, message)
      or redis.pcall('pubsub', 'shardnumsub', channel)[2]) or 0)
  end
  return heard
end

-- A whole number as text. '%d' has only 32 bits on some servers.
local function text(number)
  return string.format('%.0f', number)
end

-- For both semaphores. Java wakes as many waiters as the message says, and its listener throws on a
-- negative number.
local function announce_permits(channel, free)
  return free > 0 and publish(channel, text(free)) or 0
end

-- The server's clock in Unix ms. It is read once, so it stands still during a call.
local clock
local function now()
  if not clock then
    local time = redis.call('time')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end

-- Passes on a reply of redis.pcall. A key of another type gives nil, and other errors are raised.
local function unless_wrong_type(reply)
  if type(reply) ~= 'table' or not reply.err then
    return reply
  elseif not string.find(reply.err, 'WRONGTYPE', 1, true) then
    error(reply)
  end
end

-- Refuses the operation, because KEYS[k] holds other data.
local function foreign(k, what)
  error({ FOREIGN, what or 'a ' .. redis.call('type', KEYS[k]).ok })
end

-- Refuses the operation unless a lock's companion key is absent or has the type that Redisson gives it.
local function expect_type(key, wanted)
  local found = redis.call('type', key).ok
  if found ~= wanted and found ~= 'none' then
    error({ FOREIGN, 'a ' .. found .. ' in one of its companion keys' })
  end
end

-- Whether the slot of `key` is being migrated, so that a key that seems absent may be on the other node.
-- Only then does a command on two keys, one of them absent, fail.
local function is_moving(key)
  return pubsub ~= 'single' and type(redis.pcall('exists', key, key .. ':none')) == 'table'
end

-- Gives KEYS[k] at least `ms` to live. Returns whether it exists.
local function raise_ttl(k, ms)
  local ttl = redis.call('pttl', KEYS[k])
  if ttl ~= -2 and ttl <= tonumber(ms) then
    redis.call('pexpire', KEYS[k], ms)
  end
  return ttl ~= -2
end

-- Writes the first hold of a lock. Scripts do not roll back, and a lock must never lack a TTL.
local function take(k, field, lease)
  redis.call('hset', KEYS[k], field, '1')
  local reply = redis.pcall('pexpire', KEYS[k], lease)
  if reply ~= 1 then
    redis.call('del', KEYS[k])
    error(reply)
  end
  return 0
end

-- Whether the lock KEYS[k] has that holder.
local function holds(k, field)
  return unless_wrong_type(redis.pcall('hexists', KEYS[k], field)) == 1
end

-- Moves a hold of the lock KEYS[k] to another field, so that no request for the old one can reach it.
-- Returns whether `to` has it. A second copy finds it moved, and writes it again for the sake of WAIT.
local function rename(k, from, to)
  local field = holds(k, to) and to or holds(k, from) and from
  if field then
    -- A server that is out of memory refuses HSET unless the script has begun to write, which this does.
    redis.call('hdel', KEYS[k], '')
    redis.call('hset', KEYS[k], to, redis.call('hget', KEYS[k], field))
  end
  return field == to or field and redis.call('hdel', KEYS[k], from) == 1
end

-- Whether the hash KEYS[k] is a group lock's, judging by one field: 22 digits of Base64, then an owner.
-- A key of another type is refused.
local function is_group(k)
  local sample = unless_wrong_type(redis.pcall('hrandfield', KEYS[k], '1', 'withvalues')) or foreign(k)
  return string.match(table.concat(sample, ':'), '^[%w+/]+():[%x-]+:%-?%d+') == 23
end

-- The mode of the lock KEYS[k]: 'plain', 'read' or 'write', or nil if it is free. Other data is refused.
-- Unless `thorough`, a hash with many readers is judged by a sample of its fields.
local function lock_mode(k, thorough)
  local size = unless_wrong_type(redis.pcall('hlen', KEYS[k])) or foreign(k)
  if size == 0 then
    return nil
  end
  local mode = size > 1 and redis.call('hget', KEYS[k], 'mode')
  local read_write = mode == 'read' or mode == 'write'
  if size > 1 and not read_write then
    foreign(k, 'a hash that is not a lock')
  end
  local fields = (thorough or size <= 3) and redis.call('hgetall', KEYS[k])
    or redis.call('hrandfield', KEYS[k], '3', 'withvalues')
  for i = 1, #fields, 2 do
    local suffix = string.match(fields[i], '^%x+%-%x+%-%x+%-%x+%-%x+:%-?%d+(.*)$')
    local is_hold = string.sub(fields[i], 37, 37) == ':' and string.find(fields[i + 1], '^%d+$')
      and (suffix == '' or read_write and suffix == ':write')
    if not is_hold and not (read_write and fields[i] == 'mode') then
      foreign(k, 'a hash that is not a lock')
    end
  end
  return read_write and mode or 'plain'
end

-- What stands in the way of taking the lock KEYS[k] alone: nil if it is free, else the reply. That is
-- 0 if the caller has it already, because an earlier copy of its request ran.
local function obstacle(k, field, lease)
  if not lock_mode(k) then
    return nil
  elseif holds(k, field) then
    return raise_ttl(k, lease) and 0
  end
  return { BUSY, redis.call('pttl', KEYS[k]), 0 }
end

-- {LIST, TTL, field, count, ...} for the lock KEYS[k], or ABSENT.
local function holders(k)
  if not lock_mode(k, true) then
    return ABSENT
  end
  local reply, fields = { LIST, text(redis.call('pttl', KEYS[k])) }, redis.call('hgetall', KEYS[k])
  for i = 1, #fields, 2 do
    if fields[i] ~= 'mode' then
      reply[#reply + 1] = fields[i]
      reply[#reply + 1] = fields[i + 1]
    end
  end
  return reply
end

-- The integer in the string KEYS[k], as a number and as text, or nil. Other data is refused.
local function read_number(k)
  local value = redis.pcall('get', KEYS[k])
  if not value then
    return nil
  elseif not unless_wrong_type(value) then
    foreign(k)
  elseif value ~= '0' and (#value > 20 or not string.find(value, '^%-?[1-9]%d*$')) then
    foreign(k, 'a string that is not a number')
  end
  return value + 0, value
end

-- The serial and the reply in the receipt KEYS[r]. An absent one has the serial '0'.
local function read_receipt(r)
  return string.match(redis.call('get', KEYS[r]) or '0 ', '^(%d+) (.*)$')
end

-- Makes an operation that runs `apply` at most once, however often the request is sent. A request to a
-- semaphore or latch has no owner by which to know a second copy, so it leaves a receipt in
-- KEYS[k + offset]: `<serial> <reply>`. A client lends a receipt key to one request at a time, and its
-- serials only rise. The serial is the operation's first argument, and `apply` gets the others. Its reply
-- is recorded unless it is a table.
local function once(offset, apply)
  return function(k, serial, ...)
    local receipt_ms = '120000' -- twice as long as a client retries
    local seen, reply = read_receipt(k + offset)
    if seen == serial then
      redis.call('pexpire', KEYS[k + offset], receipt_ms)
      return reply
    elseif seen + 0 > serial + 0 then
      return ABSENT
    end
    reply = apply(k, ...)
    if type(reply) ~= 'table' then
      local recorded = type(reply) == 'number' and text(reply) or reply
      redis.call('set', KEYS[k + offset], serial .. ' ' .. recorded, 'px', receipt_ms)
    end
    return reply
  end
end

-- Runs a batch of operations, each under pcall, so that one bad key fails only itself.
--
-- KEYS   the keys of every operation, in order
-- ARGV   the batch's number and the pub/sub mode. Then for each row of like operations: their name,
--        how many they are, how many keys and arguments each has, the use of the tombstone, and the
--        arguments of each.
-- Reply  the batch's number, then one reply for each operation
--
-- A request that got no answer may still arrive, after its retry. So a retry leaves a tombstone with
-- its batch's number, and older batches of that client are refused on that name for a minute. The
-- tombstone is an operation's last key, unless its use is 'none'; the others are 'check' and 'leave'.
local function run(kinds)
  local batch = ARGV[1] + 0
  local replies, k, a = { batch }, 1, 3
  while ARGV[a] do
    local kind, name = string.match(ARGV[a], '^(%l+)%.(.*)')
    local operation, tombstone = kinds[kind][name], ARGV[a + 4]
    local times, keys, arguments = ARGV[a + 1] + 0, ARGV[a + 2] + 0, ARGV[a + 3] + 0
    a = a + 5
    for _ = 1, times do
      local ok, reply = true, STALE
      local newest = tombstone ~= 'none' and redis.pcall('get', KEYS[k + keys - 1])
      if not newest or (tonumber(newest) or 0) <= batch then
        if tombstone == 'leave' then
          -- Under pcall, since a release must go ahead on a server that is out of memory.
          redis.pcall('set', KEYS[k + keys - 1], ARGV[1], 'px', '60000')
        end
        ok, reply = pcall(operation, k, unpack(ARGV, a, a + arguments - 1))
      end
      if not ok and (type(reply) ~= 'table' or not reply[1]) then
        reply = { FAILED, type(reply) == 'table' and reply.err or reply }
      end
      replies[#replies + 1] = reply
      k, a = k + keys, a + arguments
    end
  end
  return replies
end
