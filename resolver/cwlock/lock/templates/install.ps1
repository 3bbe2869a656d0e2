function Say([string]$text) { [Console]::Error.WriteLine($text) }
function Die([string]$cause, [string]$hint) { throw [ArgumentException]"error: $cause`nhint: $hint" }

$uv = $env:UV
if (-not $uv) { $uv = @(Get-Command uv -CommandType Application -ErrorAction Ignore)[0].Source }
if (-not $uv) { Die 'uv is not on PATH' 'install it with: pip install uv' }
$windows = $env:OS -eq 'Windows_NT'
$exe = if ($windows) { '.exe' } else { '' }
$venv = [IO.Path]::GetFullPath([IO.Path]::Combine($PWD.ProviderPath, $venv))
$scripts = [IO.Path]::Combine($venv, $(if ($windows) { 'Scripts' } else { 'bin' }))
$python = [IO.Path]::Combine($scripts, "python$exe")
if (-not $env:UV_PREVIEW_FEATURES) { $env:UV_PREVIEW_FEATURES = 'pylock' }

function Invoke-Uv([string[]]$arguments) {
    & $uv @arguments
    if ($LASTEXITCODE) { throw "uv $($arguments[0, 1]) failed" }
}

function New-Environment([string]$version) {
    if (-not [IO.File]::Exists($python)) {
        Invoke-Uv 'venv', '--no-project', '--python', $version, $venv
    }
}

# Makes the environment match the lock. One that holds cwlock or this uv keeps its other packages.
$sync = 'pip', 'sync', $lock, '--python', $python
if ([IO.File]::Exists("$scripts/cwlock$exe") -or [IO.Path]::GetDirectoryName($uv) -eq $scripts) {
    $sync = 'pip', 'install', '-r', $lock, '--python', $python
}
