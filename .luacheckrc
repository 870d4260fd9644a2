-- Redis runs Lua 5.1, and gives a script these three names.
std = 'lua51'
read_globals = { 'redis', 'KEYS', 'ARGV' }
max_line_length = 120

-- The prelude's locals are used by the scripts that follow it, not by itself.
files['lua/prelude.lua'] = { ignore = { '211' } }
local prelude = {
  'ABSENT', 'MOVING', 'BUSY', 'CHANGED', 'INVALID', 'LIST', 'publish', 'announce_permits', 'text', 'now', 'is_moving',
  'unless_wrong_type', 'foreign', 'expect_type', 'raise_ttl', 'take', 'holds', 'lock_mode', 'obstacle',
  'holders', 'rename', 'is_group', 'read_number', 'read_receipt', 'once', 'run',
}
for _, name in ipairs(prelude) do
  table.insert(read_globals, name)
end
