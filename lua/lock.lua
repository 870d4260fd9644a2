-- The exclusive lock: a hash with one field, owner -> count. The dispatcher itself takes a lock that
-- is free and releases one that is held, and calls these for every other case.

local lock = {
  -- Keys: lock. Arguments: owner, lease, tombstone. Reply: 0, or BUSY.
  acquire = { 1, 3, function(key, owner, lease, tombstone)
    return use('holder').obstacle(key, owner, lease, tombstone) or use('take')(key, owner, lease)
  end },

  -- Keys: lock. Arguments: owner, channel or ''. Reply: the number of listeners, or ABSENT.
  -- An owner is never used again, so a late copy finds nothing.
  --
  -- In a cluster a message goes to every node, so that of a hand-over is kept until the end of the
  -- call. Waiters sleep for the TTL that they were told, and need none if the next hold lasts as long.
  release = { 1, 2, function(key, owner, channel)
    local ttl, removed = tonumber(try('pttl', key)) or -1, try('hdel', key, owner)
    if removed ~= 1 then
      use('core').typed(removed)
      return use('core').ABSENT
    elseif ttl < 0 or not use('unheard')(channel) then
      return use('announce')(key, channel, '0')
    end
    local earlier = batch.finish
    batch.finish = function()
      if (tonumber(try('pttl', key)) or -1) < ttl then
        use('announce')(key, channel, '0')
      end
      return earlier and earlier()
    end
    return 0
  end },

  -- As release, but it publishes whatever it finds.
  insist = { 1, 2, function(key, owner, channel)
    local removed, heard = use('core').typed(try('hdel', key, owner)), use('announce')(key, channel, '0')
    return removed == 1 and heard or use('core').ABSENT
  end },

  -- No keys. Arguments: lock, owner, channel. Sends a message that was withheld. It fails on a node that
  -- no longer serves the slot, and is then sent to the one that does.
  tell = { 0, 3, function(_, _, _, channel)
    if ARGV[2] ~= 'sharded' then
      try('publish', channel, '0')
    end
    if ARGV[2] ~= 'classic' then
      call('spublish', channel, '0')
    end
    return 0
  end },
}

-- As release. Outside a hand-over the dispatcher replies WITHHELD instead of publishing, if nobody listens here.
lock.hush = lock.release

return lock
