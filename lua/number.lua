-- Reads a string that holds an integer. Returns it as a number and as text, or nil if the key is
-- absent, and refuses the operation if the key holds anything else.

return function(key)
  local text = try('get', key)
  if not text then
    return nil
  elseif text == '0' or text == '1' then
    return text == '0' and 0 or 1, text
  elseif type(text) == 'table' then
    use('core').typed(text)
    use('shape').foreign(key)
  elseif #text > 20 or not string.find(text, '^%-?[1-9]%d*$') then
    use('shape').foreign(key, 'a string that is not a number')
  end
  return text + 0, text
end
