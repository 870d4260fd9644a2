-- Publishes a release of `key` as publish.lua does, and notes who heard it.
return function(key, channel, message)
  local heard = use('publish')(channel, message)
  if heard > 0 then
    use('hear')(key, heard)
  end
  return heard
end
