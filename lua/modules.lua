-- Loads modules on demand. Redis builds a script's functions anew for each call, at a cost above that
-- of a lock's commands, so a module runs only when it is first used.
--
-- A module sees the next four names, and may return operations by name, each as {number of keys,
-- number of arguments, function(first key, arguments...)}. If it does, it is loaded outside pcall, and
-- must run no command as it loads. A kind may keep all but its acquire and release in `<kind>_rest`.
local call, try = redis.call, redis.pcall -- luacheck: ignore call try
-- What is known in this call: modules and operations by name, and
--   operation   the running operation
--   first_key   where in KEYS its keys start
--   heard       key -> how many listeners its last announcement reached, if any did
--   finish      a function to call after the last operation
--   use         for the dispatcher
local batch = { operation = nil, first_key = nil, heard = nil, finish = nil, use = nil }
local use

local function load(name) -- luacheck: ignore name
  -- script.rs puts the modules here
end

function use(name)
  local module = batch[name]
  if not module then
    module = load(name)
    batch[name] = module
  end
  return module
end

batch.use = use
return batch
