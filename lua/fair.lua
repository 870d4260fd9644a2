--!df flags=allow-undeclared-keys
-- The fair lock: the hash of lock.lua, which goes to the head of a queue. The queue is a list of
-- waiters and a sorted set of their deadlines in Unix ms. Each waiter has its own channel.
--
-- Java drops a head whose deadline has passed, and lowers every deadline by its own allowance when it
-- acquires. So deadlines say little about life, and each Rust client with waiters keeps a key alive
-- instead: `<private><client id>:alive`. Which of those keys a call reads cannot be known beforehand.
-- Consecutive Rust waiters share one allowance, which spares them the pass over the whole queue that
-- every Java acquire makes.
--
-- A waiter's operations declare the list and the set as KEYS[k + 1] and KEYS[k + 2]. A holder's get them
-- as arguments, so that a lock can be released while a migration has its keys on different nodes.
local fair = {}

local ALIVE_MS = '6000'
local MOST_PURGED = 300 -- in one call, to keep it short

local function client_of(waiter)
  return string.sub(waiter, 1, 36)
end

-- This library's client ids are version 8 UUIDs, and Redisson's are version 4.
local function is_rust(waiter)
  return string.sub(waiter, 15, 15) == '8'
end

local function open_queue(list, deadlines, private, channel)
  expect_type(list, 'list')
  expect_type(deadlines, 'zset')
  return { list = list, deadlines = deadlines, private = private, channel = channel }
end

local function alive_key(queue, waiter)
  return queue.private .. client_of(waiter) .. ':alive'
end

-- From 4.9.0 Redisson also keeps a sorted set: each of its waiters, and until when that is known to be
-- alive. The set is mostly absent, and a migrating slot refuses a call that declares an absent key. So it
-- is not declared, and a command on it may fail.
local function on_alive_set(command, queue, waiter)
  local key = string.gsub(queue.list, '^redisson_lock_queue', 'redisson_lock_alive')
  return tonumber(redis.pcall(command, key, waiter))
end

local function deadline(queue, waiter)
  return waiter and tonumber(redis.call('zscore', queue.deadlines, waiter))
end

local function is_dead(queue, waiter, live_client)
  if is_rust(waiter) then
    return client_of(waiter) ~= live_client and redis.call('exists', alive_key(queue, waiter)) == 0
  end
  return (on_alive_set('zscore', queue, waiter) or deadline(queue, waiter) or math.huge) <= now()
end

-- Drops dead heads. Returns the head, whether any was dropped, and whether it stopped early.
local function purge(queue, live_client)
  for purged = 0, MOST_PURGED do
    local head = redis.call('lindex', queue.list, '0')
    if not head or purged == MOST_PURGED or not is_dead(queue, head, live_client) then
      return head, purged > 0, purged == MOST_PURGED
    end
    redis.call('lpop', queue.list)
    redis.call('zrem', queue.deadlines, head)
    on_alive_set('zrem', queue, head)
  end
end

local function wake_head(queue)
  local head = purge(queue)
  if head then
    publish(queue.channel .. ':' .. head, '0')
  end
end

-- As wake_head, for a holder. It never fails: a waiter that it misses asks again by its timer.
local function try_to_wake(list, ...)
  if redis.pcall('exists', list) == 1 then
    pcall(function(...) wake_head(open_queue(list, ...)) end, ...)
  end
end

-- Appends the waiter, or moves its deadline on by the time that it has `waited` since its last call.
local function keep_place(k, queue, waiter, allowance, waited)
  local alive = alive_key(queue, waiter)
  -- If the key is on the other node, creating it here as well would make MIGRATE fail.
  if is_moving(alive) then
    redis.call('set', alive, '1', 'px', ALIVE_MS, 'xx')
  else
    redis.call('set', alive, '1', 'px', ALIVE_MS)
  end
  local own = deadline(queue, waiter)
  if own then
    redis.call('zadd', queue.deadlines, math.max(own + waited, now() + allowance), waiter)
    return
  end
  local tail = redis.call('lindex', queue.list, '-1')
  local ahead = deadline(queue, tail) or 0
  if tail and not is_rust(tail) then
    ahead = ahead + allowance
  end
  local least = now() + math.max(redis.call('pttl', KEYS[k]), 0) + allowance
  redis.call('zadd', queue.deadlines, math.max(ahead, least), waiter)
  redis.call('rpush', queue.list, waiter)
end

-- Removes the waiter. The lock is expected to be taken for `taken` ms. A Java waiter behind it
-- inherited its allowance, which is taken back, but never to below a fresh deadline.
local function leave(queue, waiter, taken, allowance)
  local own, place = deadline(queue, waiter), redis.call('lpos', queue.list, waiter)
  redis.call('zrem', queue.deadlines, waiter)
  if not place then
    return
  end
  redis.call('lrem', queue.list, '1', waiter)
  local behind = redis.call('lindex', queue.list, place)
  if not behind and place == 0 then
    redis.call('del', alive_key(queue, waiter))
    return
  end
  -- This client's other waiters may be served in turn for long, with no other sign of life.
  redis.call('pexpire', alive_key(queue, waiter), ALIVE_MS)
  if own and behind and not is_rust(behind) then
    local base = place > 0 and deadline(queue, redis.call('lindex', queue.list, place - 1)) or now() + taken
    local excess = math.min(own, (deadline(queue, behind) or 0) - allowance) - base
    if excess > 0 then
      for _, other in ipairs(redis.call('lrange', queue.list, place, '-1')) do
        redis.call('zadd', queue.deadlines, 'xx', 'incr', -excess, other)
      end
    end
  end
end

-- `waiter` is the caller's name in the queue, or '' if it will not wait. Reply: 0, or BUSY.
function fair.acquire(k, owner, lease, private, channel, waiter, allowance, waited)
  if redis.call('exists', KEYS[k], KEYS[k + 1]) == 0 then
    return take(k, owner, lease)
  end
  local refusal = obstacle(k, owner, lease)
  if refusal == 0 then
    return 0
  end
  local queue = open_queue(KEYS[k + 1], KEYS[k + 2], private, channel)
  local head, purged, more = purge(queue, client_of(waiter))
  -- Only a client's longest waiter asks for the lock, and only once those before it have withdrawn.
  -- So another entry of that client at the head was left behind, or overtook it in a retry.
  if not refusal and (not head or client_of(head) == client_of(waiter)) then
    take(k, owner, lease)
    if head then
      leave(queue, head, lease, allowance)
    end
    if head and head ~= waiter then
      leave(queue, waiter, lease, allowance)
    end
    return 0
  end
  if waiter ~= '' then
    keep_place(k, queue, waiter, allowance, waited)
  end
  if purged and not refusal then
    wake_head(queue)
  end
  return refusal or { BUSY, more and 0 or -1, 0 }
end

-- Takes or keeps a place without asking for the lock. Reply: BUSY.
function fair.queue(k, private, waiter, allowance, waited)
  lock_mode(k)
  keep_place(k, open_queue(KEYS[k + 1], KEYS[k + 2], private), waiter, allowance, waited)
  return { BUSY, -1, 0 }
end

-- Gives up the place and any grant, and wakes the next. Reply: 0.
function fair.withdraw(k, owner, private, channel, waiter, allowance)
  unless_wrong_type(redis.pcall('hdel', KEYS[k], owner))
  local queue = open_queue(KEYS[k + 1], KEYS[k + 2], private, channel)
  leave(queue, waiter, math.max(redis.call('pttl', KEYS[k]), 0), allowance)
  if redis.call('exists', KEYS[k]) == 0 then
    wake_head(queue)
  end
  return 0
end

-- The next three end with the arguments of open_queue.

-- Reply: 0, or ABSENT.
function fair.release(k, owner, ...)
  local removed = unless_wrong_type(redis.pcall('hdel', KEYS[k], owner)) == 1
  if removed or redis.call('exists', KEYS[k]) == 0 then
    try_to_wake(...)
  end
  return removed and 0 or ABSENT
end

-- As lock.expire_in.
function fair.expire_in(k, owner, left_field, lease, ...)
  if not rename(k, owner, left_field) then
    return ABSENT
  end
  redis.call('pexpire', KEYS[k], lease)
  try_to_wake(...)
  return 0
end

-- Deletes the lock, whoever holds it. Reply: as `holders`.
function fair.force(k, ...)
  local reply = holders(k)
  if reply ~= ABSENT then
    redis.call('del', KEYS[k])
    try_to_wake(...)
  end
  return reply
end

return run({ fair = fair })
