-- Writes a first hold. Scripts do not roll back, and a lock must never be left without a TTL.
return function(key, field, lease)
  redis.call('hset', key, field, '1')
  local reply = redis.pcall('pexpire', key, lease)
  if reply ~= 1 then
    redis.call('del', key)
    error(reply)
  end
  return 0
end
