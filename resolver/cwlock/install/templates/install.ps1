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
$scratch = $temporary = [IO.Path]::Combine([IO.Path]::GetTempPath(), "cwlock-$([guid]::NewGuid())")
# uv checks each hash of the lock. Requiring them would make it refuse any range in a constraint.
$install = 'pip', 'install', '--python', $python, '--no-require-hashes', '--verify-hashes'

function Remove-Variables([string[]]$names) {
    foreach ($name in $names) { Remove-Item -LiteralPath "env:$name" -ErrorAction Ignore }
}

# Every step reads this copy, so a lock that is replaced meanwhile is not taken as installed.
function Copy-Lock {
    $path = [IO.Path]::Combine($PWD.ProviderPath, $lock)
    if (-not [IO.File]::Exists($path)) {
        Die "there is no lock at $lock" 'run this in the folder where it was printed'
    }
    $null = [IO.Directory]::CreateDirectory($scratch)
    if (-not $windows) { chmod 700 $scratch }
    [IO.File]::WriteAllBytes("$scratch/lock.toml", [IO.File]::ReadAllBytes($path))
}

function Select-Settings([string[]]$planned) {
    $uvConfig | & $python -I - "$scratch/uv.toml" @planned
    if ($LASTEXITCODE) { throw "cannot read uv's settings" }
    if ([IO.File]::Exists("$scratch/uv.toml")) { $env:UV_CONFIG_FILE = "$scratch/uv.toml" }
}

function Invoke-Uv([string[]]$arguments) {
    & $uv @arguments
    if ($LASTEXITCODE) { throw "uv $($arguments[0, 1]) failed" }
}

function Invoke-Inventory([string[]]$arguments) {
    $inventory | & $python -I - $venv $lock "$scratch/lock.toml" $project $omitted @arguments
    if ($LASTEXITCODE -eq 2) { throw [ArgumentException]'Nothing was changed.' }
    if ($LASTEXITCODE) { throw "cannot read $venv" }
}

function Test-Uv([version]$oldest) {
    $found = [regex]::Match("$(& $uv --version)", '^uv (\d+\.\d+\.\d+)').Groups[1].Value
    if ($found -and [version]$found -lt $oldest) {
        Die "this needs uv $oldest or newer, and $uv is $found" 'upgrade it with: pip install -U uv'
    }
}

function Test-Python {
    try { $null = & $python -V 2>&1; return -not $LASTEXITCODE } catch { return $false }
}

function New-Environment([string]$version) {
    $make = 'venv', '--no-project', '--python', $version, $venv
    if ([IO.File]::Exists("$venv/pyvenv.cfg") -and -not (Test-Python)) {
        # Its Python was uninstalled. This links another, and removes nothing.
        Invoke-Uv ($make + '--allow-existing')
    }
    $clear = @()
    if ([IO.File]::Exists($python)) {
        $clear = @(Invoke-Inventory 'replacement', $version, $uv)
        if (-not $clear) { return }
    }
    Invoke-Uv ($make + $clear)
    Invoke-Inventory 'made'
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
    Invoke-Uv ($install + @('-r', $effective) + $again + $options)
    Invoke-Inventory 'note'
}

# Nothing is removed until the lock is installed, so a failed download leaves what was there.
function Sync-Environment {
    Install-Wheels @()
    if ($unwanted = @(Invoke-Inventory 'unwanted', $uv)) {
        Invoke-Uv (@('pip', 'uninstall', '--python', $python) + $unwanted)
        Install-Wheels '--quiet'
    }
}

# Through a file, since uv rebuilds a folder that is named on its command line.
function Install-Project([string]$folder) {
    $directory = @(if (Invoke-Inventory 'editable', $folder) { "--directory=$folder" })
    & $uv @install --no-deps -r ([IO.Path]::Combine($venv, '.cwlock', 'project.txt')) @directory
    if ($LASTEXITCODE) { throw "error: the project itself was not installed`nhint: --no-install-project leaves it out" }
}
