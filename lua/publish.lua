-- Publishes a message in the client's pub/sub families, and returns the number of listeners. Without
-- a message it only counts them. The user may have no channel rights, and the server no SPUBLISH.
return function(channel, message)
  local try, mode, heard = redis.pcall, ARGV[2], 0
  if mode ~= 'sharded' then
    heard = tonumber(message and try('publish', channel, message) or try('pubsub', 'numsub', channel)[2]) or 0
  end
  if mode == 'sharded' or mode == 'both' then
    local reply = message and try('spublish', channel, message) or try('pubsub', 'shardnumsub', channel)[2]
    heard = heard + (tonumber(reply) or 0)
  end
  return heard
end
