-- Whether this node knows that nobody listens to it on the channel, in the client's pub/sub families.
return function(channel)
  local try, mode = redis.pcall, ARGV[2]
  return (mode == 'sharded' or try('pubsub', 'numsub', channel)[2] == 0)
    and (mode == 'classic' or try('pubsub', 'shardnumsub', channel)[2] == 0)
end
