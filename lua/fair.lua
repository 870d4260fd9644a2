-- The fair lock: an exclusive lock that goes to the head of a queue (see queue.lua).
--
-- Operations of a holder declare only the lock, so that they work while its slot migrates. Their
-- work on the queue is advisory: a waiter that it misses asks again by its timer.
local core, take = use('core'), use('take')

local function wake(key, list, deadlines, tombstone, channel)
  if try('exists', list) == 1 then
    pcall(function() use('queue').open(key, list, deadlines, tombstone, channel).wake() end)
  end
end

return {
  -- Keys: lock, queue, deadlines. Reply: 0, or BUSY.
  -- Arguments: owner, lease, tombstone, channel, allowance (0: do not queue), ms since the last call.
  acquire = { 3, 6, function(key, owner, lease, tombstone, channel, allowance, waited)
    if try('exists', key, core.key(2), tombstone) == 0 then
      return take(key, owner, lease)
    end
    local obstacle = use('holder').obstacle(key, owner, lease, tombstone)
    if type(obstacle) == 'number' then
      return obstacle
    end
    local queue = use('queue').open(key, core.key(2), core.key(3), tombstone, channel)
    local queueing = allowance ~= '0'
    local head, purged, more = queue.purge(queueing)
    -- Only a client's longest waiter asks for the lock, so an entry of that client ahead of it was
    -- left behind, or overtook it in a retry.
    if not obstacle and (not head or queueing and queue.is_ours(head)) then
      take(key, owner, lease)
      if head then
        queue.leave(head, lease, allowance)
      end
      if head and head ~= owner then
        queue.leave(owner, lease, allowance)
      end
      return 0
    end
    if queueing then
      queue.stay(owner, allowance, waited)
    end
    if purged and not obstacle then
      queue.wake()
    end
    return obstacle or { core.BUSY, more and 0 or -1, 0 }
  end },

  -- Keys: lock, queue, deadlines. Arguments: owner, tombstone, allowance, ms since the last call.
  -- Reply: BUSY. Takes or keeps a place without asking for the lock.
  queue = { 3, 4, function(key, owner, tombstone, allowance, waited)
    if core.stale(tombstone) then
      return core.STALE
    end
    use('shape').lock(key)
    use('queue').open(key, core.key(2), core.key(3), tombstone).stay(owner, allowance, waited)
    return { core.BUSY, -1, 0 }
  end },

  -- Keys: lock, queue, deadlines. Arguments: owner, tombstone, channel, allowance. Reply: 0.
  -- Gives up the place and any grant, and wakes the next.
  withdraw = { 3, 4, function(key, owner, tombstone, channel, allowance)
    core.typed(try('hdel', key, owner))
    local queue = use('queue').open(key, core.key(2), core.key(3), tombstone, channel)
    queue.leave(owner, math.max(call('pttl', key), 0), allowance)
    if call('exists', key) == 0 then
      queue.wake()
    end
    return 0
  end },

  -- Keys: lock. Arguments: owner, queue, deadlines, tombstone, channel. Reply: 0, or ABSENT.
  release = { 1, 5, function(key, owner, ...)
    local removed = core.typed(try('hdel', key, owner)) == 1
    if removed or try('exists', key) == 0 then
      wake(key, ...)
    end
    return removed and 0 or core.ABSENT
  end },

  -- Keys: lock. Arguments: owner, lease, queue, deadlines, tombstone, channel. Reply: 0, or ABSENT.
  expire_in = { 1, 6, function(key, owner, lease, list, deadlines, tombstone, channel)
    local reply = use('holder').expire_in[3](key, owner, lease, tombstone, '')
    if reply == 0 then
      wake(key, list, deadlines, tombstone, channel)
    end
    return reply
  end },

  -- Keys: lock. Arguments: queue, deadlines, tombstone, channel. Reply: as query.holders.
  force = { 1, 4, function(key, list, deadlines, tombstone, channel)
    local reply = use('query').remove(key, tombstone)
    if type(reply) == 'table' then
      wake(key, list, deadlines, tombstone, channel)
    end
    return reply
  end },
}
