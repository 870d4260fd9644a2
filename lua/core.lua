-- What every operation shares: replies and tombstones.
--
-- An operation that succeeds replies with a number that is not negative, or with any integer as a
-- string. Its other replies are below. It may also raise one of them with error().

local core = {
  ABSENT = -1, -- the caller has no hold, or there is nothing to act on
  STALE = -2, -- a newer batch of this client has fenced this one off
  MOVING = -3, -- the slot is being migrated and a key is out of reach
  BUSY = -4, -- {BUSY, ms until it is worth asking again or -1, 1 if the holder is known to be Rust}
  YIELDED = -5, -- {YIELDED}
  FOREIGN = -6, -- {FOREIGN, what the key holds}
  FAILED = -7, -- {FAILED, Redis's error}
  INVALID = -8, -- {INVALID, why}
  LIST = -9, -- {LIST, strings...}
  WITHHELD = -10, -- released, and the message is left to the client (`hush` in lock.lua)
  batch = tonumber(ARGV[1]),
  clustered = ARGV[2] ~= 'single',
  announce = use('announce'),
}

-- The running operation's second, third, ... key.
function core.key(index)
  return KEYS[batch.first_key + index - 1]
end

-- Passes on a redis.pcall reply. A key of another type gives nil; other errors are raised.
function core.typed(reply)
  if type(reply) == 'table' and reply.err then
    if string.find(reply.err, 'WRONGTYPE', 1, true) then
      return nil
    end
    error(reply)
  end
  return reply
end

-- Whether a newer batch has left a tombstone. One that a migration puts out of reach counts as none.
function core.stale(tombstone)
  return (tonumber(try('get', tombstone)) or 0) > core.batch
end

-- Whether the slot of `key`, which has a hash tag, is being migrated, so that a key that seems absent
-- may be on the other node. Only then does a command on two keys, one of them absent, fail.
function core.is_moving(key)
  return core.clustered and type(try('exists', key, key .. ':none')) == 'table'
end

-- The arguments of a SET of a key that the operation has not declared. During a migration it only
-- changes one that is here: the same key on both nodes would make MIGRATE fail.
function core.setting(key, value, ms)
  if core.is_moving(key) then
    return 'set', key, value, 'px', ms, 'xx'
  end
  return 'set', key, value, 'px', ms
end

-- Leaves a tombstone. It is also the write that makes WAIT cover a replay. A release must go ahead
-- even where it cannot be written.
function core.fence(tombstone)
  if not core.stale(tombstone) then
    try(core.setting(tombstone, ARGV[1], '60000'))
  end
end

-- A full server refuses commands that can take memory, unless the script has begun to write. This begins
-- with a removal of nothing, for an operation that only replaces what is there.
function core.despite_oom(remove, key)
  call(remove, key, '')
end

-- Gives a key at least `ms` to live. Returns whether the key exists.
function core.raise(key, ms)
  local ttl = call('pttl', key)
  if ttl ~= -2 and ttl <= tonumber(ms) then
    call('pexpire', key, ms)
  end
  return ttl ~= -2
end

return core
