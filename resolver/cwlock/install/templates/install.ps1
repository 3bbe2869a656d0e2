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
# conda on Windows keeps Python at the top.
if ([IO.File]::Exists("$venv/python.exe")) { $python = "$venv/python.exe" }
$effective = [IO.Path]::Combine($venv, '.cwlock', 'pylock.toml')
if (-not $env:UV_PREVIEW_FEATURES) { $env:UV_PREVIEW_FEATURES = 'pylock' }

function Invoke-Uv([string[]]$arguments) {
    & $uv @arguments
    if ($LASTEXITCODE) { throw "uv $($arguments[0, 1]) failed" }
}

function Invoke-Inventory([string[]]$arguments) {
    $inventory | & $python -I - $venv $lock $project $omitted @arguments
    if ($LASTEXITCODE -eq 2) { throw [ArgumentException]'Nothing was changed.' }
    if ($LASTEXITCODE) { throw "cannot read $venv" }
}

function Test-Uv([version]$oldest) {
    $found = [regex]::Match("$(& $uv --version)", '^uv (\d+\.\d+\.\d+)').Groups[1].Value
    if ($found -and [version]$found -lt $oldest) {
        Die "this needs uv $oldest or newer, and $uv is $found" 'upgrade it with: pip install -U uv'
    }
}

function New-Environment([string]$version) {
    if (-not [IO.File]::Exists($python)) {
        Invoke-Uv 'venv', '--no-project', '--python', $version, $venv
        Invoke-Inventory 'made'
    }
}

function Set-Login($origin, $index, $userVariable, $passwordVariable, $user, $password, $secret, $advice) {
    if (-not (Test-Path "env:$userVariable") -and -not (Test-Path "env:$passwordVariable")) {
        if (-not $secret) { if ($advice) { Say $advice }; return }
        [Environment]::SetEnvironmentVariable($userVariable, $user)
        [Environment]::SetEnvironmentVariable($passwordVariable, $password)
    }
    $count = [int]$env:GIT_CONFIG_COUNT
    $helper = "!printf 'username=%s\npassword=%s\n' `"`$$userVariable`" `"`$$passwordVariable`" #"
    [Environment]::SetEnvironmentVariable("GIT_CONFIG_KEY_$count", "credential.$origin.helper")
    [Environment]::SetEnvironmentVariable("GIT_CONFIG_VALUE_$count", $helper)
    $env:GIT_CONFIG_COUNT = $count + 1
    $env:UV_INDEX = "$env:UV_INDEX $index"
}

function Install-Wheels([string[]]$options) {
    $again = @(Invoke-Inventory 'prepare')
    Invoke-Uv (@('pip', 'install', '-r', $effective, '--python', $python) + $again + $options)
    Invoke-Inventory 'note'
}

# Nothing is removed until the lock is installed, so a failed download leaves what was there.
function Sync-Environment([string]$hashes) {
    Install-Wheels $hashes
    if ($unwanted = @(Invoke-Inventory 'unwanted', $uv)) {
        Invoke-Uv (@('pip', 'uninstall', '--python', $python) + $unwanted)
        Install-Wheels '--quiet', $hashes
    }
}

# Through a file, since uv rebuilds a folder that is named on its command line.
function Install-Project([string]$folder) {
    Invoke-Inventory 'editable', $folder
    & $uv pip install --no-deps -r ([IO.Path]::Combine($venv, '.cwlock', 'project.txt')) --python $python
    if ($LASTEXITCODE) { throw "error: the project itself was not installed`nhint: --no-install-project leaves it out" }
}
