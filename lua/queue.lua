-- A fair lock's waiters: a list of owners, and a sorted set of their deadlines in Unix ms.
--
-- Java purges a head whose deadline has passed, and lowers every deadline by its own allowance when
-- it acquires. So deadlines say little about life, and each Rust client with waiters keeps a key
-- alive instead. Consecutive Rust waiters share one allowance, which spares them the pass over the
-- whole queue that every Java acquire makes.
local core, shape = use('core'), use('shape')
local sub, is_rust = string.sub, shape.is_rust

local ALIVE_MS = '6000'
local MOST_PURGED = 300 -- in one call, to keep it short

local function open(key, list, deadlines, tombstone, channel)
  shape.expect(list, 'list')
  shape.expect(deadlines, 'zset')
  local queue, now = {}, use('now')
  -- A tombstone's name ends in its client's id, as an owner starts with it.
  local private, client = sub(tombstone, 1, -37), sub(tombstone, -36)

  local function alive_key(owner)
    return private .. sub(owner, 1, 36) .. ':alive'
  end

  local function deadline(owner)
    return owner and tonumber(call('zscore', deadlines, owner))
  end

  function queue.is_ours(owner)
    return sub(owner, 1, 36) == client
  end

  local function is_dead(owner, waiting)
    if is_rust(owner) then
      return not (waiting and queue.is_ours(owner)) and call('exists', alive_key(owner)) == 0
    end
    return (deadline(owner) or math.huge) <= now
  end

  -- Drops dead heads. Returns the head, whether any was dropped, and whether it stopped early.
  -- A caller that is `waiting` shows that its own client is alive.
  function queue.purge(waiting)
    for purged = 0, MOST_PURGED do
      local head = call('lindex', list, '0')
      if not head or purged == MOST_PURGED or not is_dead(head, waiting) then
        return head, purged > 0, purged == MOST_PURGED
      end
      call('lpop', list)
      call('zrem', deadlines, head)
    end
  end

  function queue.wake()
    local head = queue.purge()
    if head then
      core.announce(key, channel .. ':' .. head, '0')
    end
  end

  -- Appends the owner, or moves its deadline on by the time that it has waited since its last call.
  function queue.stay(owner, allowance, waited)
    call(core.setting(alive_key(owner), '1', ALIVE_MS))
    local least = now + math.max(call('pttl', key), 0) + allowance
    local own = deadline(owner)
    if own then
      call('zadd', deadlines, math.max(own + waited, now + allowance), owner)
      return
    end
    local tail = call('lindex', list, '-1')
    local ahead = deadline(tail) or 0
    if tail and not is_rust(tail) then
      ahead = ahead + allowance
    end
    call('zadd', deadlines, math.max(ahead, least), owner)
    call('rpush', list, owner)
  end

  -- Removes the owner. The lock is expected to be taken for `taken` ms. A Java waiter behind it
  -- inherited its allowance, which is taken back, but never to below a fresh deadline.
  function queue.leave(owner, taken, allowance)
    local own, place = deadline(owner), call('lpos', list, owner)
    call('zrem', deadlines, owner)
    if not place then
      return
    end
    call('lrem', list, '1', owner)
    local behind = call('lindex', list, place)
    if not behind and place == 0 then
      call('del', alive_key(owner))
      return
    end
    -- This client's other waiters may be served in turn for long, with no other sign of life.
    call('pexpire', alive_key(owner), ALIVE_MS)
    if own and behind and not is_rust(behind) then
      local base = place > 0 and deadline(call('lindex', list, place - 1)) or now + taken
      local excess = math.min(own, (deadline(behind) or 0) - allowance) - base
      if excess > 0 then
        for _, waiter in ipairs(call('lrange', list, place, '-1')) do
          call('zadd', deadlines, 'xx', 'incr', -excess, waiter)
        end
      end
    end
  end

  return queue
end

return { open = open }
