-- The timestamp lock: a string KEYS[k] whose value is its expiry in Unix ms.
--
-- Two callers can arrive at the same value, so a value does not prove whose it is. A private hash,
-- KEYS[k + 1], records the Rust holder: owner, value and count. A renewal in parts (see the end) adds
-- a field instead, from the new value to the owner.
local timestamp, apart = {}, {}

local RECORD_OUTLIVES_MS = 60000

-- The expiry as a number and as text, or nil. Numbers that cannot be a date since 2001 are other data.
local function expiry(k)
  local ms, value = read_number(k)
  if ms and (ms < 1e12 or ms >= 1e14) then
    foreign(k, 'a number that is not a time in ms')
  end
  return ms, value
end

-- The count and expiry of the owner's hold, if the value is still its own, even when it is past.
local function recorded(k, owner)
  local record = redis.call('hmget', KEYS[k + 1], 'owner', 'value', 'count')
  local value = record[1] == owner and unless_wrong_type(redis.pcall('get', KEYS[k]))
  if value and (value == record[2] or redis.call('hget', KEYS[k + 1], value) == owner) then
    return tonumber(record[3]), tonumber(value)
  end
end

-- As recorded, but only if the hold has not run out.
local function live(k, owner)
  local count, ms = recorded(k, owner)
  if count and ms >= now() then
    return count, ms
  end
end

local function write(k, owner, ms, count)
  redis.call('hset', KEYS[k + 1], 'owner', owner, 'value', text(ms), 'count', count)
  redis.call('pexpireat', KEYS[k + 1], text(ms + RECORD_OUTLIVES_MS))
  redis.call('set', KEYS[k], text(ms))
  return 0
end

-- As write, for a hold that exists. A server that is out of memory refuses HSET and SET unless the
-- script has begun to write, which the HDEL does.
local function rewrite(k, owner, ms, count)
  redis.call('hdel', KEYS[k + 1], '')
  return write(k, owner, ms, count)
end

-- Reply: 0, or BUSY.
function timestamp.acquire(k, owner, lease)
  local ms = expiry(k) or 0
  if ms >= now() and not recorded(k, owner) then
    return { BUSY, ms - now() + 1, 0 }
  end
  return write(k, owner, math.max(ms, now() + lease), '1')
end

-- Each of the next five replies 0, or ABSENT.

function timestamp.release(k, owner)
  if recorded(k, owner) then
    redis.call('del', KEYS[k], KEYS[k + 1])
    return 0
  elseif redis.call('hget', KEYS[k + 1], 'owner') == owner then
    redis.call('del', KEYS[k + 1])
  end
  return ABSENT
end

function timestamp.set_count(k, owner, count)
  local _, ms = live(k, owner)
  return ms and rewrite(k, owner, ms, count) or ABSENT
end

function timestamp.renew(k, owner, lease)
  local count, ms = live(k, owner)
  return count and rewrite(k, owner, math.max(ms, now() + lease), count) or ABSENT
end

function timestamp.adopt(k, owner, from, lease)
  local count, ms = live(k, from)
  return count and rewrite(k, owner, math.max(ms, now() + lease), count) or timestamp.renew(k, owner, lease)
end

function timestamp.expire_in(k, owner, left_field, lease)
  local count = live(k, owner) or live(k, left_field)
  return count and rewrite(k, left_field, now() + lease, count) or ABSENT
end

-- Reply: the owner's hold count, or ABSENT.
function timestamp.count(k, owner)
  return live(k, owner) or ABSENT
end

-- Reply: {LIST, ms left, owner, count}, or ABSENT. A Java holder is known only by its value.
function timestamp.holders(k)
  local time, ms, value = now(), expiry(k)
  if not ms or ms < time then
    return ABSENT
  end
  local record = redis.call('hmget', KEYS[k + 1], 'owner', 'value', 'count', value)
  local ours = record[1] and (record[2] == value or record[4] == record[1])
  return { LIST, text(ms - time), ours and record[1] or value, ours and record[3] or '1' }
end

-- Deletes the lock, whoever holds it. Reply: as timestamp.holders.
function timestamp.force(k)
  local reply = timestamp.holders(k)
  redis.call('del', KEYS[k], KEYS[k + 1])
  return reply
end

-- The rest have one key each, for when a migration has the lock and its record on different nodes. The
-- client reads the lock's value, has the record vouch for it, and changes it if it is still there.

-- KEYS[k] is the lock. Reply: its value, or ABSENT.
function apart.value(k)
  return select(2, expiry(k)) or ABSENT
end

-- KEYS[k] is the record. The reply, unless `value` is live and the owner's. If the record shows a later
-- value of that owner, the lock was renewed since it was read, and the client must start again.
local function unvouched(k, owner, value)
  local found = redis.call('hmget', KEYS[k], 'owner', 'value', value)
  if found[1] ~= owner then
    return ABSENT
  elseif found[2] ~= value and found[3] ~= owner then
    return found[2] + 0 > value + 0 and CHANGED or ABSENT
  end
  return value + 0 < now() and ABSENT
end

-- Reply: the count, or as unvouched.
function apart.count(k, owner, value)
  return unvouched(k, owner, value) or redis.call('hget', KEYS[k], 'count')
end

-- Reply: 0, or as unvouched.
function apart.recount(k, owner, value, count)
  return unvouched(k, owner, value) or redis.call('hset', KEYS[k], 'count', count)
end

-- Records the lock's next value as the owner's before it is written, so that the hold is known whether
-- or not that happens. Reply: that value, or as unvouched.
function apart.plan(k, owner, value, lease)
  local reply = unvouched(k, owner, value)
  if reply then
    return reply
  end
  local ms = math.max(value + 0, now() + lease)
  redis.call('hset', KEYS[k], text(ms), owner)
  raise_ttl(k, text(ms + RECORD_OUTLIVES_MS - now()))
  return text(ms)
end

-- KEYS[k] is the lock. An empty `next_value` deletes it.
-- Reply: 0, ABSENT, or CHANGED if it has another value by now.
function apart.swap(k, value, next_value)
  local found = redis.call('get', KEYS[k])
  if found ~= value then
    return found and CHANGED or ABSENT
  elseif next_value == '' then
    return redis.call('del', KEYS[k]) and 0
  end
  return value + 0 >= now() and redis.call('set', KEYS[k], next_value) and 0 or ABSENT
end

return run({ timestamp = timestamp, apart = apart })
