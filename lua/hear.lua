-- Notes how many listeners heard a release of `key`, for the dispatcher's `courtesy`.
return function(key, listeners)
  batch.heard = batch.heard or {}
  batch.heard[key] = listeners
end
