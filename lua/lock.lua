-- The exclusive lock: a hash with one field, owner -> count. The dispatcher itself takes a lock that
-- is free and releases one that is held, and calls these for every other case.

-- Whether this node knows that nobody listens to it on the channel.
local function is_unheard(channel)
  return try('pubsub', 'numsub', channel)[2] == 0
    and (ARGV[2] == 'classic' or try('pubsub', 'shardnumsub', channel)[2] == 0)
end

return {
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
    elseif ttl < 0 or not is_unheard(channel) then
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
}
