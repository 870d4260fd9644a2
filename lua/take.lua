-- Writes a first hold. Scripts do not roll back, and a lock must never be left without a TTL.
return function(key, field, lease)
  call('hset', key, field, '1')
  local reply = try('pexpire', key, lease)
  if reply ~= 1 then
    call('del', key)
    error(reply)
  end
  return 0
end
