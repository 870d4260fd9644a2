-- Redis runs Lua 5.1, and gives scripts these globals.
std = 'lua51'
read_globals = { 'redis', 'KEYS', 'ARGV' }
max_line_length = 120

-- Modules become part of modules.lua, and see these of its locals.
files['lua/*.lua'] = { read_globals = { 'call', 'try', 'use', batch = { read_only = false, other_fields = true } } }
-- These are outside it.
for _, name in ipairs({ 'dispatch', 'modules', 'take', 'publish', 'unheard' }) do
  files['lua/' .. name .. '.lua'] = { not_globals = { 'call', 'try', 'use', 'batch' } }
end
