-- The fenced lock: an exclusive lock whose every outermost hold raises a counter.

local function not_a_token(key)
  use('shape').foreign(key, 'a token key that is not a counter')
end

return {
  -- Keys: lock, token. Arguments: owner, lease, tombstone. Reply: the token, or BUSY.
  -- A replay gets the token that it has: nobody can have raised it during the hold.
  acquire = { 2, 3, function(key, owner, lease, tombstone)
    local counter = KEYS[batch.first_key + 1]
    local obstacle = try('exists', key, tombstone) ~= 0 and use('holder').obstacle(key, owner, lease, tombstone)
    if obstacle then
      return obstacle == 0 and (call('get', counter) or not_a_token(key)) or obstacle
    end
    local token = try('incr', counter)
    if type(token) == 'table' then
      if string.find(token.err, 'WRONGTYPE') or string.find(token.err, 'integer') then
        not_a_token(key)
      end
      error(token)
    elseif token < 1 then
      call('decr', counter)
      not_a_token(key)
    end
    use('take')(key, owner, lease)
    -- Lua's numbers are exact only below 2^53.
    return token < 2 ^ 53 and token or call('get', counter)
  end },
}
